import pytest
from score_files import write_table

ONE_RUN = {("A", "T-v0"): [[1]]}
TOO_MANY_TASKS = {("A", f"T{number}-v0"): [[1]] for number in range(101)}


@pytest.mark.parametrize(
    ("cells", "arguments", "message"),
    [
        (ONE_RUN, ["nowhere.csv", "--out", "out"], "cannot read nowhere.csv"),
        (ONE_RUN, ["scores.csv", "--out", "out", "--anchors", "scores.csv"], "not valid TOML"),
        (ONE_RUN, ["scores.csv", "--out", "scores.csv/out"], "is a file, not a folder"),
        (TOO_MANY_TASKS, ["scores.csv", "--out", "out"], "100 tasks, not 1 and 101"),
    ],
)
def test_bad_input_is_refused_before_matplotlib_is_imported(
    policybench, tmp_path, cells, arguments, message
):
    write_table(tmp_path / "scores.csv", cells)
    # With this variable, Python lists every module that it imports.
    errors = policybench("report", *arguments, code=2, PYTHONPROFILEIMPORTTIME="1").stderr
    assert message in errors
    assert "pandas" in errors
    assert "matplotlib" not in errors
    assert not (tmp_path / "out").exists()
