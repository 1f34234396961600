import pytest

from policybench.errors import UsageError
from policybench.reporting.folder import publish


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
