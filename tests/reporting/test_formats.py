import shutil
import subprocess

import pandas as pd
import pytest

from policybench.reporting.formats import as_csv, as_latex


def test_a_name_is_no_formula_but_a_negative_score_stays_a_number():
    table = pd.DataFrame({"name": ["=1+1", "@a", "ppo"], "score": [-1.5, 2, 3]})
    assert as_csv(table) == "name,score\n'=1+1,-1.5\n'@a,2\nppo,3\n"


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
