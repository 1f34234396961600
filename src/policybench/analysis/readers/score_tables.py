"""Reads score tables as pandas, R and spreadsheets save them."""

import csv
import io
import itertools
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from policybench.analysis.anchors import load_anchors
from policybench.analysis.readers.file_checks import refuse_oversize
from policybench.analysis.results import RUN_KEY, rows_by_run
from policybench.errors import UsageError
from policybench.storage.run_results import RunResult, untimed_curve

NAMES = ["algorithm", "task"]
NUMBERS = ["seed", "step", "return"]
COLUMNS = NAMES + NUMBERS
WHOLE_NUMBERS = ("seed", "step")
NOT_METRICS = ("", "cpu_seconds")  # pandas and R write their row numbers under an empty name
# How tools write a value that is unknown, and a switch, in lower case.
UNKNOWN_VALUES = ("", "na", "nan", "n/a", "#n/a", "null", "none")
SWITCHES = {"true": "1", "false": "0"}
SEPARATORS = ",;\t|"
# Some locales group thousands with a space, which may be a no-break one, or with an apostrophe.
OTHER_THOUSANDS_MARKS = " \u00a0\u202f'’"
LARGEST_EXACT_INTEGER = 2**53  # in a float
MAX_RUNS = 20_000
MAX_TITLE_ROWS = 50
MAX_FAULTS_SHOWN = 5


class _Header(NamedTuple):
    separator: str
    row_number: int  # counting from 1, as a spreadsheet does
    cells: list[str]

    @property
    def names(self) -> list[str]:
        return [cell.lower() for cell in self.cells]

    @property
    def extra_names(self) -> list[str]:
        """The other columns that could be metrics. They keep their letter case."""
        others = [cell for cell in self.cells if cell.lower() not in (*COLUMNS, *NOT_METRICS)]
        return [cell for cell in others if others.count(cell) == 1]


def read_score_table(path: Path) -> list[RunResult]:
    try:
        text = _read_text(path)
        header = _find_header(text)
        cells = _read_cells(text, header)
        if len(cells[RUN_KEY].drop_duplicates()) > MAX_RUNS:
            raise UsageError(f"more than the limit of {MAX_RUNS:,} runs; keep fewer")
        table = _parse_names(cells[NAMES]).join(_parse_numbers(cells[NUMBERS], header.separator))
        _refuse_duplicates(table)
        extras = _parse_extras(cells, header)
    except (UsageError, csv.Error) as error:
        raise UsageError(f"{path}: {error}") from None
    table = table.sort_values([*RUN_KEY, "step"])
    steps, returns = table["step"].to_numpy(), table["return"].to_numpy()
    columns = {name: np.asarray(values[table.index], float) for name, values in extras.items()}
    return [
        RunResult(
            *key,
            steps=int(steps[rows].max()),
            curve=untimed_curve(steps[rows], returns[rows]),
            extras={name: values[rows] for name, values in columns.items()},
        )
        for key, rows in rows_by_run(table).items()
    ]


def _read_text(path: Path) -> str:
    refuse_oversize(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError("not UTF-8 text; save it as 'CSV UTF-8'") from None


def _numbered_rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for number, row in enumerate(rows, start=1):
        yield number, [cell.strip() for cell in row]


def _find_header(text: str) -> _Header:
    """Try every separator on the first rows, and take the row that names most of our columns."""
    candidates = [
        _Header(separator, number, row)
        for separator in SEPARATORS
        for number, row in itertools.islice(_numbered_rows(text, separator), MAX_TITLE_ROWS + 1)
    ]
    header = max(
        candidates,
        key=lambda candidate: len(set(candidate.names).intersection(COLUMNS)),
        default=_Header(separator=",", row_number=0, cells=[]),
    )
    if missing := [name for name in COLUMNS if name not in header.names]:
        raise UsageError(
            f"no column named {', '.join(missing)}; "
            f"a score table is a CSV with the columns {','.join(COLUMNS)}"
        )
    if repeated := [name for name in COLUMNS if header.names.count(name) > 1]:
        raise UsageError(
            f"row {header.row_number} has two columns named {repeated[0]!r}; rename one"
        )
    return header


def _read_cells(text: str, header: _Header) -> pd.DataFrame:
    """The columns as text, indexed by the row number that a spreadsheet shows."""
    extra_names = header.extra_names
    positions = [*map(header.names.index, COLUMNS), *map(header.cells.index, extra_names)]
    width = len(header.names)
    rows = {}
    for number, row in _numbered_rows(text, header.separator):
        if number <= header.row_number:
            continue
        if any(row[width:]):
            raise UsageError(
                f"row {number} has more cells than the header; "
                f"put quotes around any value that holds {header.separator!r}"
            )
        picked = [row[position] if position < len(row) else "" for position in positions]
        required = picked[: len(COLUMNS)]
        # The header comes again where two tables were joined end to end.
        repeats_header = [cell.lower() for cell in required] == COLUMNS
        if any(required) and not repeats_header:
            rows[number] = picked
    if not rows:
        raise UsageError("no scores below the header")
    cells = pd.DataFrame(list(rows.values()), index=list(rows), columns=[*COLUMNS, *extra_names])
    _refuse_cells(cells[COLUMNS], cells[COLUMNS] == "", "fill in or delete such rows")
    return cells


def _parse_names(cells: pd.DataFrame) -> pd.DataFrame:
    """The names of algorithms and tasks. A built-in task gets its official letter case.

    Any other name must keep to one letter case, or its scores would be split between two names.
    """
    names: pd.DataFrame = cells.apply(lambda column: column.str.normalize("NFC"))
    official = {task.casefold(): task for task in load_anchors()}
    names["task"] = names["task"].str.casefold().map(official).fillna(names["task"])
    first_spellings = names.apply(
        lambda column: column.groupby(column.str.casefold()).transform("first")
    )
    remedy = "an earlier row has it in other letter case; use one"
    _refuse_cells(cells, names != first_spellings, remedy)
    return names


def _parse_numbers(cells: pd.DataFrame, separator: str) -> pd.DataFrame:
    """The numbers, all read with the decimal mark that makes more of them valid."""
    numbers: pd.DataFrame = cells.apply(_parse_column, decimal=".", thousands=",")
    has_comma = any(cells[name].str.contains(",", regex=False).any() for name in cells)
    if has_comma or separator == ";":
        with_point = numbers
        with_comma: pd.DataFrame = cells.apply(_parse_column, decimal=",", thousands=".")
        # 1,234 and 1.234 are valid with either decimal mark. Spreadsheets put semicolons between
        # cells where the decimal mark is a comma, so that pairing settles it. Nothing else does.
        both_valid = with_point.notna().all(axis=None) and with_comma.notna().all(axis=None)
        if both_valid and not (has_comma and separator == ";"):
            remedy = (
                "the mark could be decimal or for thousands; save with commas between cells, "
                "decimal points and no thousands marks"
            )
            _refuse_cells(cells, with_point != with_comma, remedy)
        numbers = with_point if with_point.count().sum() > with_comma.count().sum() else with_comma
    remedy = (
        "return must be a finite number, seed and step whole numbers from 0 up, "
        "all with the same decimal mark"
    )
    _refuse_cells(cells, numbers.isna(), remedy)
    return numbers


def _parse_extras(cells: pd.DataFrame, header: _Header) -> "dict[str, pd.Series[float]]":
    """The extra columns that hold numbers, with NaN for unknown values. The others are ignored."""
    extras = {}
    for name in header.extra_names:
        text = cells[name].str.lower().replace(SWITCHES)
        is_known = ~text.isin(UNKNOWN_VALUES)
        if not is_known.any() or text[is_known].str.contains("[a-df-z]").any():  # e is an exponent
            continue
        # The required numbers help to tell a decimal mark from a thousands mark.
        together = cells[NUMBERS].join(text.where(is_known, "0"))
        with suppress(UsageError):
            extras[name] = _parse_numbers(together, header.separator)[name].where(is_known)
    return extras


def _parse_column(column: "pd.Series[str]", decimal: str, thousands: str) -> "pd.Series[float]":
    """The values of a column, with NaN for each cell that is not valid in that column."""
    mark = f"[{thousands}{OTHER_THOUSANDS_MARKS}]"
    grouped_digits = f"[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+"
    whole_part = f"(?:{grouped_digits}|[0-9]+)"
    unsigned = f"(?:{whole_part}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    exponent = "(?:[eE][-+]?[0-9]+)"
    is_number = column.str.fullmatch(f"[-+−]?{unsigned}{exponent}?")

    text = column.where(is_number, "nan").str.replace(mark, "", regex=True)
    values = text.str.replace(decimal, ".").str.replace("−", "-").astype(float)
    if column.name not in WHOLE_NUMBERS:
        return values.where(np.isfinite(values))
    return values.where(values.between(0, LARGEST_EXACT_INTEGER) & (values == values.round()))


def _refuse_cells(cells: pd.DataFrame, is_bad: pd.DataFrame, remedy: str) -> None:
    """Raise an error that lists the first few bad cells, if there are any."""
    places = np.argwhere(is_bad.to_numpy())
    faults = []
    for row, column in places[:MAX_FAULTS_SHOWN]:
        value = str(cells.iat[row, column])
        state = repr(value[:40]) if value else "missing"
        faults.append(f"row {cells.index[row]}: {cells.columns[column]} is {state}")
    if len(places) > MAX_FAULTS_SHOWN:
        faults.append(f"and {len(places) - MAX_FAULTS_SHOWN} more")
    if faults:
        raise UsageError(f"{'; '.join(faults)} ({remedy})")


def _refuse_duplicates(table: pd.DataFrame) -> None:
    keys = table[[*RUN_KEY, "step"]]
    repeats = keys.index[keys.duplicated()]
    if len(repeats):
        original = keys.index[(keys == keys.loc[repeats[0]]).all(axis=1)][0]
        more = f", and {len(repeats) - 1} more rows are duplicates" if len(repeats) > 1 else ""
        raise UsageError(
            f"row {repeats[0]} duplicates the algorithm, task, seed and step of row {original}"
            f"{more}; keep one score for each"
        )
