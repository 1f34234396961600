import pytest

from policybench.reporting.benchmark.short_names import short_names


@pytest.mark.parametrize(
    "expected",
    [
        {"/home/me/ppo.py": "ppo.py", "ppo": "ppo"},
        {"/home/me/old/a/ppo.py": "old/a/ppo.py", "/home/me/new/a/ppo.py": "new/a/ppo.py"},
        {"/home/me/runs/ppo": "runs/ppo", "ppo": "ppo"},
        {"/x/a/ppo": "x/a/ppo", "/y/b/ppo": "y/b/ppo", "a/ppo": "a/ppo"},
        {"v map=/home/me/a/m.xml": "v map=a/m.xml", "v map=/home/me/b/m.xml": "v map=b/m.xml"},
        {"/ppo.py": "ppo.py (no. 1)", "ppo.py": "ppo.py (no. 2)"},
    ],
)
def test_names_lose_their_paths_and_stay_distinct(expected):
    assert short_names(expected) == expected
