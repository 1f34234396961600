"""`policybench calibrate`."""

from regression_helpers import TASK, runs, table


def power(tables, design):
    """The two columns on power, from the first table's row for this design."""
    header, *rows = tables.splitlines()
    row = next(row.strip() for row in rows if row.strip().startswith(design))
    rates = dict(zip(header.split(), row.removeprefix(design).split(), strict=True))
    return {column: float(rates[column]) for column in ("pass", "caught")}


def test_calibrate_resamples_real_runs(policybench, tmp_path):
    (tmp_path / "finals.txt").write_text("9000\n" * 12)
    output = policybench(
        "calibrate", "finals.txt", table(tmp_path / "a.csv", runs()), "--trials", 20
    ).stdout
    assert f"ppo on {TASK}, 20 runs" in output
    constant = output.partition("12 runs\n")[2]
    assert power(constant, "compare, 5 seeds") == {"pass": 0, "caught": 100}
    assert power(constant, "regress") == {"pass": 100, "caught": 100}
    (tmp_path / "finals.txt").write_text("9000\nlots\n")
    assert "'lots'" in policybench("calibrate", "finals.txt", code=2).stderr
