import shutil
import subprocess

import pandas as pd
import pytest

from policybench.errors import UsageError
from policybench.reporting import figures, style
from policybench.reporting.escaping import for_markdown
from policybench.reporting.folder import publish
from policybench.reporting.formats import as_csv, as_latex


def test_a_new_report_replaces_the_old_one_and_nothing_else(tmp_path):
    publish(tmp_path, {"index.html": b"old", "figures/old.png": b""})
    (tmp_path / "figures/mine.png").write_text("mine")
    publish(tmp_path, {"index.html": b"new", "figures/new.png": b""})
    assert sorted(path.name for path in tmp_path.glob("figures/*")) == ["mine.png", "new.png"]
    assert (tmp_path / "index.html").read_text() == "new"


@pytest.mark.parametrize("mine", ["report.md", "figures"])
def test_a_users_file_is_never_overwritten(tmp_path, mine):
    (tmp_path / mine).write_text("mine")
    with pytest.raises(UsageError, match="choose another --out"):
        publish(tmp_path, {"index.html": b"", "report.md": b"", "figures/a.png": b""})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_name_is_no_formula_but_a_negative_score_stays_a_number():
    table = pd.DataFrame({"name": ["=1+1", "@a", "ppo"], "score": [-1.5, 2, 3]})
    assert as_csv(table) == "name,score\n'=1+1,-1.5\n'@a,2\nppo,3\n"


def test_markdown_keeps_names_as_text():
    assert for_markdown("_a_b_ | *c*\n[d](e)") == r"\_a_b\_ \| \*c\* \[d\](e)"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_tables_compile_whatever_the_names(tmp_path):
    names = ["a_b & <i>50%$", "[x]", "*y", r"\stop{#~^|`\"}", "λ=0.9 ±1 é", "two\n\nlines"]
    (tmp_path / "table.tex").write_text(as_latex(pd.DataFrame({"%": names}), "a\n\\stop"))
    document = r"\documentclass{article}\begin{document}\input{table}\end{document}"
    (tmp_path / "paper.tex").write_text(document)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert r"a\_b \& \textless{}i\textgreater{}50\%\$" in (tmp_path / "table.tex").read_text()


def test_an_algorithm_keeps_its_style_and_no_panel_repeats_a_colour():
    styles = style.styles([*style.BUILT_IN, "mine"])
    assert styles["sac"] == style.styles(["sac"])["sac"]
    assert len({tuple(one.values()) for one in styles.values()}) == 14
    for panel in figures.panels(list(style.BUILT_IN)):
        assert len({styles[name]["color"] for name in panel}) == len(panel)
