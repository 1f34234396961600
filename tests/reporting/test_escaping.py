from policybench.reporting.escaping import for_markdown


def test_markdown_keeps_names_as_text():
    assert for_markdown("_a_b_ | *c*\n[d](e)") == r"\_a_b\_ \| \*c\* \[d\](e)"
    assert for_markdown("1. a 2. b") == r"1\. a 2. b"
