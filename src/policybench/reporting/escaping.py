"""Escapes text, so that no format takes part of it for markup. For HTML, Jinja does this."""

import re

from policybench.files import text_without_paths

LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    # After the \\ that ends a row, these two would be read as its options.
    "[": "{[}",
    "*": "{*}",
    "−": "$-$",
}
GREEK_LETTERS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
GREEK_COMMANDS = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma "
    "tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
LATEX |= {
    letter: f"$\\{command}$"
    for letter, command in zip(GREEK_LETTERS, GREEK_COMMANDS.split(), strict=True)
}

MARKDOWN_MARKUP = re.compile(
    r"""
      [\\`*\[\]<>&|$~\#]
    | (?<![^\W_])_ | _(?![^\W_])   # an underscore, unless it has a letter or digit on both sides
    | ^[-+](?=\ )                  # the start of a list
    """,
    re.VERBOSE,
)


def for_figure(text: str) -> str:
    """Text to draw in a figure. Paths are cut here, as a page cannot cut them from a picture."""
    # Matplotlib reads whatever lies between two dollar signs as mathematics.
    return text_without_paths(text).replace("$", r"\$")


def for_markdown(text: str) -> str:
    escaped = MARKDOWN_MARKUP.sub(lambda markup: f"\\{markup[0]}", _on_one_line(text))
    return re.sub(r"^([0-9]+)([.)] )", r"\1\\\2", escaped)  # the start of a numbered list


def for_latex(text: str) -> str:
    escaped = "".join(LATEX.get(character, character) for character in _on_one_line(text))
    return re.sub("-(?=-)", "-{}", escaped)  # LaTeX would join two hyphens into a dash


def for_spreadsheet(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _on_one_line(text: str) -> str:
    return " ".join(text.split())
