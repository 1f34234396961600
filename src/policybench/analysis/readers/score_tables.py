"""Reads score tables as pandas, R and spreadsheets save them."""

import csv
import io
import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from policybench.analysis.anchors import load_anchors
from policybench.analysis.results import RUN_KEY
from policybench.errors import UsageError
from policybench.storage.run_results import RunResult, untimed_curve

NAMES = ["algorithm", "task"]
NUMBERS = ["seed", "step", "return"]
COLUMNS = NAMES + NUMBERS
SEPARATORS = ",;\t|"
MAX_BYTES = 50_000_000
MAX_RUNS = 20_000
MAX_TITLE_ROWS = 50


def read_score_table(path: Path) -> list[RunResult]:
    try:
        cells, separator = _cells(_text(path))
        if len(cells[RUN_KEY].drop_duplicates()) > MAX_RUNS:
            raise UsageError(f"more than the limit of {MAX_RUNS:,} runs; keep fewer")
        table = _names(cells[NAMES]).join(_numbers(cells[NUMBERS], separator))
        _refuse_duplicates(table)
    except (UsageError, csv.Error) as error:
        raise UsageError(f"{path}: {error}") from None
    runs = []
    for (algorithm, task, seed), rows in table.sort_values("step").groupby(RUN_KEY):
        curve = untimed_curve(rows["step"].to_numpy(), rows["return"].to_numpy())
        runs.append(RunResult(str(algorithm), str(task), int(seed), int(curve[-1, 0]), curve))  # type: ignore[call-overload]
    return runs


def refuse_oversize(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise UsageError("larger than the limit of 50 MB; keep fewer evaluations, or split it")


def _text(path: Path) -> str:
    refuse_oversize(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError("not UTF-8 text; save it as 'CSV UTF-8'") from None


def _cells(text: str) -> tuple[pd.DataFrame, str]:
    """The five columns as text, indexed by the row number that a spreadsheet shows."""
    separator, header_row, header = _header(text)
    if repeated := [name for name in COLUMNS if header.count(name) > 1]:
        raise UsageError(f"row {header_row} has two columns named {repeated[0]!r}; rename one")
    positions = [header.index(name) for name in COLUMNS]
    rows = {}
    for number, row in itertools.islice(enumerate(_rows(text, separator), 1), header_row, None):
        if any(row[len(header) :]):
            raise UsageError(
                f"row {number} has more cells than the header; "
                f"put quotes around any value that holds {separator!r}"
            )
        row += [""] * (len(header) - len(row))
        if any(picked := [row[position] for position in positions]) and (
            [cell.lower() for cell in picked] != COLUMNS  # tables joined end to end
        ):
            rows[number] = picked
    if not rows:
        raise UsageError("no scores below the header")
    cells = pd.DataFrame(list(rows.values()), index=list(rows), columns=COLUMNS)
    _refuse_cells(cells, cells == "", "fill in or delete such rows")
    return cells, separator


def _rows(text: str, separator: str) -> Iterable[list[str]]:
    for row in csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True):
        yield [cell.strip() for cell in row]


def _header(text: str) -> tuple[str, int, list[str]]:
    """The separator, number and names of the first row that has most of the five columns."""
    candidates = [
        (separator, number, [cell.lower() for cell in row])
        for separator in SEPARATORS
        for number, row in zip(range(1, MAX_TITLE_ROWS + 2), _rows(text, separator), strict=False)
    ]
    best = max(candidates, key=lambda row: len({*row[2]} & {*COLUMNS}), default=(",", 0, []))
    if missing := [name for name in COLUMNS if name not in best[2]]:
        raise UsageError(
            f"no column named {', '.join(missing)}; "
            f"a score table is a CSV with the columns {','.join(COLUMNS)}"
        )
    return best


def _names(cells: pd.DataFrame) -> pd.DataFrame:
    """The names, with one spelling each: two would split a run's scores without a word."""
    names: pd.DataFrame = cells.apply(lambda column: column.str.normalize("NFC"))
    known = {task.casefold(): task for task in load_anchors()}
    names["task"] = names["task"].str.casefold().map(known).fillna(names["task"])
    first = names.apply(lambda column: column.groupby(column.str.casefold()).transform("first"))
    _refuse_cells(cells, names != first, "an earlier row has it in other letter case; use one")
    return names


def _numbers(cells: pd.DataFrame, separator: str) -> pd.DataFrame:
    """The numbers, by the one decimal mark that suits the whole table."""
    point: pd.DataFrame = cells.apply(_parse, decimal=".", grouping=",")
    has_comma = any(cells[name].str.contains(",", regex=False).any() for name in NUMBERS)
    if separator != ";" and not has_comma:
        best = point
    else:
        comma: pd.DataFrame = cells.apply(_parse, decimal=",", grouping=".")
        differing = point.notna() & comma.notna() & (point != comma)
        best = point if point.count().sum() > comma.count().sum() else comma
        both_suit = point.notna().all(axis=None) and comma.notna().all(axis=None)
        # Semicolons go with decimal commas; in any other table 1,234 and 1.234 could be either.
        if both_suit and not (separator == ";" and has_comma):
            fix = "the mark could be decimal or for thousands; save with commas between cells"
            _refuse_cells(cells, differing, f"{fix}, decimal points and no thousands marks")
    fix = "return must be a finite number, seed and step whole numbers from 0 up"
    _refuse_cells(cells, best.isna(), f"{fix}, all with the same decimal mark")
    return best


def _parse(column: "pd.Series[str]", decimal: str, grouping: str) -> "pd.Series[float]":
    """NaN wherever a cell is no valid value of its column."""
    mark = f"[{grouping} \u00a0\u202f'’]"
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+|[0-9]+)"
    number = rf"[-+−]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    text = column.where(column.str.fullmatch(number), "nan").str.replace(mark, "", regex=True)
    values = text.str.replace(decimal, ".").str.replace("−", "-").astype(float)
    if column.name == "return":
        return values.where(np.isfinite(values))
    return values.where(values.between(0, 2**53) & (values == values.round()))


def _refuse_cells(cells: pd.DataFrame, bad: pd.DataFrame, fix: str) -> None:
    rows, columns = np.nonzero(bad.to_numpy())
    faults = []
    for row, column in zip(rows[:5], columns[:5], strict=True):
        value = str(cells.iat[row, column])
        state = repr(value[:40]) if value else "missing"
        faults.append(f"row {cells.index[row]}: {cells.columns[column]} is {state}")
    if faults:
        more = f"; and {len(rows) - 5} more" if len(rows) > 5 else ""
        raise UsageError(f"{'; '.join(faults)}{more} ({fix})")


def _refuse_duplicates(table: pd.DataFrame) -> None:
    key = table[[*RUN_KEY, "step"]]
    repeats = key.index[key.duplicated()]
    if len(repeats):
        first = key.index[(key == key.loc[repeats[0]]).all(axis=1)][0]
        more = f", and {len(repeats) - 1} more rows are duplicates" if len(repeats) > 1 else ""
        raise UsageError(
            f"row {repeats[0]} duplicates the algorithm, task, seed and step of row {first}{more}; "
            "keep one score for each"
        )
