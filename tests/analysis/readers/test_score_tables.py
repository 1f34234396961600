import pytest

from policybench.analysis.reading import load_results
from policybench.cli import main
from policybench.errors import UsageError

HEADER = "algorithm,task,seed,step,return\n"
CLEAN = HEADER + "NA,Hopper-v5,0,100000,-0.5\nNA,Hopper-v5,0,200000,1234.25\n"
SAVED_AS = {
    "clean": CLEAN,
    "German Excel": "\ufeff" + CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
    "semicolons with points": CLEAN.replace(",", ";"),
    "task in lower case": CLEAN.replace("Hopper", "hopper", 1),
    "tabs": CLEAN.replace(",", "\t"),
    "padded": CLEAN.replace(",", " , "),
    "title and empty rows": "sep=,\nMy results,,,,\n\n" + CLEAN.replace("\n", "\n,,,,\n"),
    "pandas": ",Return,Step,SEED,Task,Algorithm,note\n"
    "0,1234.25,200000.0,0.0,Hopper-v5,NA,\n1,-0.5,100000.0,0.0,Hopper-v5,NA,x\n",
    "R": '"","algorithm","task","seed","step","return"\n'
    '"1","NA","Hopper-v5",0,1e+05,-0.5\n"2","NA","Hopper-v5",0,2e+05,1234.25\n',
    "thousands": HEADER + 'NA,Hopper-v5,0,"100,000",-0.5\nNA,Hopper-v5,0,"200,000","1,234.25"\n',
    "German thousands": HEADER.replace(",", ";")
    + "NA;Hopper-v5;0;100.000;−0,5\nNA;Hopper-v5;0;200.000;1.234,25\n",
    "two files joined": CLEAN.replace("-0.5\n", "-0.5\n" + HEADER),
}


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "scores.csv").write_bytes(text.encode(encoding))
        return load_results(str(tmp_path / "scores.csv"))

    return load


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_same_scores(load, form):
    assert load(SAVED_AS[form]).drop(columns="cpu_seconds").to_numpy().tolist() == [
        ["NA", "Hopper-v5", 0, 100_000, -0.5],
        ["NA", "Hopper-v5", 0, 200_000, 1234.25],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "\nNA,Hopper-v5,0,1e5,7\n", "row 5 duplicates .* of row 2"),
        (CLEAN + "a,t,0,1,\n,t,0,2,1\n", "row 4: return is missing; row 5: algorithm is missing"),
        (CLEAN + "a,t,0,1,#N/A\na,t,0,2,inf\n", "row 4: return is '#N/A'; row 5: return is 'inf'"),
        (CLEAN + "a,t,0.5,-1,1\n", "row 4: seed is '0.5'; row 4: step is '-1'"),
        (CLEAN + "a,t,0,1,3,5\n", "row 4 has more cells than the header"),
        (HEADER + 'a,t,0,1,"1,234"\n', "row 2: return is '1,234' .*decimal or for thousands"),
        (HEADER.replace(",", ";") + "a;t;0;1;1.234\n", "decimal or for thousands"),
        (HEADER.replace(",", ";") + "a;t;0;1;1.5\na;t;0;2;1,5\n", "the same decimal mark"),
        (CLEAN.replace("return", "reward"), "no column named return"),
        (CLEAN.replace("return", "return,Return"), "two columns named 'return'"),
        (CLEAN + "Na,t,0,1,1\n", "row 4: algorithm is 'Na' .*other letter case"),
        (HEADER, "no scores"),
        ("", "no column named algorithm"),
    ],
)
def test_a_fault_is_named(load, text, message):
    with pytest.raises(UsageError, match=message):
        load(text)


def test_another_encoding_is_named(load):
    with pytest.raises(UsageError, match="save it as 'CSV UTF-8'"):
        load(CLEAN, "utf-16")


def test_a_table_past_the_limit_is_refused_by_the_command(policybench, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(50_000_001)
    assert "limit of 50 MB" in policybench("report", "huge.csv", "--out", "out", code=2).stderr
    assert not (tmp_path / "out").exists()


def test_extra_columns_of_numbers_are_kept(tmp_path):
    (tmp_path / "t.csv").write_text(
        ";algorithm;task;seed;step;return;Cost;won;host;experiment\n"
        "0;A;T;0;20;1,5;1.234,5;TRUE;n1;7\n"
        "1;A;T;0;10;2,5;NA;FALSE;n2;8\n"
    )
    scores = load_results(tmp_path / "t.csv")
    assert list(scores.columns[6:]) == ["Cost", "won", "experiment"]
    assert scores.iloc[:, 6:].fillna(-1).to_numpy().tolist() == [[-1, 0, 8], [1234.5, 1, 7]]
    assert main(["baseline", str(tmp_path / "t.csv"), "--out", str(tmp_path / "stored")]) == 0
    assert load_results(tmp_path / "stored").equals(scores)
