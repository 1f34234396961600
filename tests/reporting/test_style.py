from policybench.reporting import style


def test_an_algorithm_keeps_its_style_and_shares_its_colour_with_no_built_in_one():
    styles = style.styles([*style.BUILT_IN, "mine"])
    assert styles["sac"] == style.styles(["sac"])["sac"]
    assert len({one["color"] for one in styles.values()}) == len(style.BUILT_IN) + 1
