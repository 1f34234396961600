import pytest

from policybench.files import relative_if_inside, text_without_paths, without_paths


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("see /home/Ann Lee/old notes/x.txt, or n/a", "see x.txt, or n/a"),
        ("/home/me/ppo.py on ALE/Pong-v5, seed 0", "ppo.py on ALE/Pong-v5, seed 0"),
        ("No such file: '/home/me/runs (copy)/lr=1,seed=2/a'", "No such file: 'a'"),
        ("mine data=/home/me/a share=1/2 out=/scratch", "mine data=a share=1/2 out=scratch"),
        ('files=["/a/b c/d.xml","/e/f"]', 'files=["d.xml","f"]'),
        ("/a/b,/c/d and ~/e/f/ and /g.toml", "b,d and f/ and g.toml"),
        ("<file:///home/me/x.pdf> or server:/home/me/.x", "<x.pdf> or server:.x"),
        (r"C:\Users\me\My Runs\x.csv and D:/me/y", "x.csv and y"),
        ("../../home/me/suite.toml", "suite.toml"),
    ],
)
def test_paths_in_text_are_cut_to_their_last_part(text, expected):
    assert text_without_paths(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "https://github.com/DLR-RM/rl-baselines3-zoo",
        "ALE/Pong-v5 and my:Own/Task-v0",
        "n/a, a / b, x /2, 1/(1 − γ), (a + b)/c/d, steps /s and/or more",
        "suites/mine.toml ../suites/mine.toml ../../mine.toml",
        "#!/bin/sh",
        "ppo w /clip,ALE/Pong-v5,0",
        "<td></td><td>n/a</td>",
        "/",
    ],
)
def test_other_slashes_stay(text):
    assert text_without_paths(text) == text
    assert without_paths(text) == text


def test_a_value_that_is_a_path_may_have_any_characters():
    command = ["/home/J. Smith/a, b.v2 c/x.py", "--out=/out", "files=/a/b,/c/d", 3]
    assert without_paths({"command": command}) == {"command": ["x.py", "--out=out", "files=b,d", 3]}


def test_only_files_inside_the_working_directory_become_relative(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert relative_if_inside(str(tmp_path / "suites/mine.toml")) == "suites/mine.toml"
    for name in ["quick", str(tmp_path / "quick"), str(tmp_path.parent / "mine.toml")]:
        assert relative_if_inside(name) == name
    monkeypatch.chdir("/")
    assert relative_if_inside("/home/me/mine.toml") == "/home/me/mine.toml"
