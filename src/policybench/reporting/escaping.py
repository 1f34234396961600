"""Keeps a user's text as text, wherever it is written. Jinja does the same for HTML."""

import re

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
GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
        re.findall(
            r"\w+",
            "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma "
            "tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega",
        ),
        strict=True,
    )
)
LATEX |= {letter: f"$\\{name}$" for letter, name in GREEK.items()}


def for_figure(text: str) -> str:
    """Matplotlib reads whatever lies between two dollar signs as mathematics."""
    return text.replace("$", r"\$")


def for_markdown(text: str) -> str:
    # An underscore inside a word is not emphasis, and names are full of them.
    special = r"[\\`*\[\]<>&|$~#]|(?<![^\W_])_|_(?![^\W_])|^[-+](?= )"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))


def for_latex(text: str) -> str:
    escaped = "".join(LATEX.get(character, character) for character in " ".join(text.split()))
    return re.sub("-(?=-)", "-{}", escaped)


def for_spreadsheet(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
