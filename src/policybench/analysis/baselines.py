"""`policybench baseline`: stores results from any source as a baseline."""

from collections.abc import Sequence
from pathlib import Path

from policybench.analysis.readers.table_columns import Columns
from policybench.analysis.reading import read_results
from policybench.analysis.results import Results
from policybench.errors import UsageError
from policybench.storage.baselines import INDEX, read_baseline, write_baseline


def store_as_baseline(sources: Sequence[Path], columns: Columns, out: Path) -> None:
    results = read_results(sources, columns)
    if (out / INDEX).exists() and any(s.resolve().is_relative_to(out.resolve()) for s in sources):
        _refuse_renaming(out, results)
    write_baseline(results.as_runs(), results.notes, out)
    for note in results.notes:
        print(f"note: {note}")
    print(f"Stored {len(results.runs)} runs in {out}")


def _refuse_renaming(folder: Path, joined: Results) -> None:
    """A baseline that grows must keep its names, or no later part would join its runs."""
    stored, _notes = read_baseline(folder)
    if renamed := {run.algorithm for run in stored} - set(joined.runs["algorithm"]):
        raise UsageError(
            f"{folder} holds other code, settings or scores for {min(renamed)} than the runs "
            "that would be added to it; to keep both under their sources' names, give another --out"
        )
