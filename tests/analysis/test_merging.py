from score_files import write_table

from policybench.analysis.reading import load_results


def test_one_name_for_different_results_is_kept_apart(tmp_path):
    old = write_table(tmp_path / "old.csv", {("A", "T-v0"): [[1]], ("B", "T-v0"): [[5]]})
    new = write_table(tmp_path / "new.csv", {("A", "T-v0"): [[2]], ("B", "T-v0"): [[5], [6]]})
    assert load_results(old, new, old)[["algorithm", "return"]].to_numpy().tolist() == [
        ["A (new)", 2], ["A (old)", 1], ["B", 5], ["B", 6],
    ]  # fmt: skip
