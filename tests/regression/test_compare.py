"""`policybench compare`: its exit codes and what it writes."""

import json

import pytest
from regression_helpers import LEARNS, runs, table


@pytest.mark.parametrize(
    ("candidate", "verdict", "code"),
    [(LEARNS, "pass", 0), (LEARNS / 2, "regressed", 1), (LEARNS * 0.91, "inconclusive", 3)],
)
def test_command(policybench, tmp_path, candidate, verdict, code):
    name = "<b>|$x^$"
    before = table(tmp_path / "a.csv", runs(name=name))
    after = table(tmp_path / "b.csv", runs(candidate, name=name, stream=1))
    record = json.loads(policybench("compare", before, after, "--json", code=code).stdout)
    assert record["verdict"] == record["cells"][0]["verdict"] == verdict
    assert (record["seeds_needed"] is not None) == (code == 3)
    out = tmp_path / "reports/local/compare"
    assert json.loads((out / "verdict.json").read_text()) == record
    assert (out / "summary.md").read_text().startswith(f"## Verdict: {verdict}")
    assert "<b>" not in (out / "summary.md").read_text() + (out / "index.html").read_text()
    assert (out / "figures/curves-1.png").exists()


@pytest.mark.parametrize("margin", ["0", "20", "nan", "much"])
def test_an_impossible_margin_is_refused(policybench, margin):
    assert "between 0 and 1" in policybench("compare", "a", "b", "--margin", margin, code=2).stderr
