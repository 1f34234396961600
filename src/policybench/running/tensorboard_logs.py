"""Mirrors runs to TensorBoard's event files.

The command that follows the runs copies their tables, so training never imports TensorBoard, and a
cluster's workers need not have it.
"""

import importlib.util
import logging
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from policybench.errors import UsageError
from policybench.storage.run_folders import (
    TENSORBOARD,
    TENSORBOARD_LOGS,
    TENSORBOARD_MARK,
    is_complete,
)
from policybench.storage.run_tables import LIVE_TABLES, read_rows


def require_tensorboard() -> None:
    if importlib.util.find_spec("tensorboard") is None:
        raise UsageError("--tensorboard needs it: install policybench with its tensorboard extra")


@dataclass
class _Log:
    path: Path
    rows_written: dict[str, int] = field(default_factory=dict)  # by table
    stamps: dict[str, int] = field(default_factory=dict)  # of each table when it was last read


class TensorBoardLogs:
    def __init__(self) -> None:
        self._logs: dict[Path, _Log] = {}
        self._has_warned = False

    def follow(self, folder: Path) -> None:
        """Add the rows that are new. The first call for a folder starts its log afresh."""
        try:
            self._follow(folder)
        except (OSError, ValueError) as error:  # a mirror must not stop the runs
            if not self._has_warned:
                logging.warning("%s was not mirrored to TensorBoard: %s", folder, error)
            self._has_warned = True

    def mirror_complete(self, folder: Path) -> None:
        """Mirror a run that has ended, unless it is complete and that has been done."""
        mark = folder / TENSORBOARD_MARK
        if folder in self._logs or not mark.exists():
            self.follow(folder)
            if not self._has_warned and is_complete(folder):
                mark.touch()

    def _follow(self, folder: Path) -> None:
        if folder not in self._logs:
            self._logs[folder] = _start_log(folder)
        log = self._logs[folder]
        for table, group in LIVE_TABLES.items():
            path = folder / table
            if not path.exists() or log.stamps.get(table) == (stamp := path.stat().st_mtime_ns):
                continue
            rows, written = read_rows(path), log.rows_written.get(table, 0)
            _append(log.path, [_event_of(row, group) for row in rows[written:]])
            log.stamps[table], log.rows_written[table] = stamp, max(written, len(rows))


def _start_log(folder: Path) -> _Log:
    from tensorboard.compat.proto.event_pb2 import SessionLog

    for earlier in (*folder.glob(TENSORBOARD_LOGS), folder / TENSORBOARD_MARK):
        earlier.unlink(missing_ok=True)
    (folder / TENSORBOARD).mkdir(parents=True, exist_ok=True)
    log = _Log(folder / TENSORBOARD_LOGS.replace("*", str(time.time_ns())))
    # The second makes a TensorBoard that is running forget the log of an earlier attempt.
    restart = {"step": 0, "session_log": SessionLog(status=SessionLog.START)}
    _append(log.path, [{"file_version": "brain.Event:2"}, restart])
    return log


def _event_of(row: dict[str, float], group: str) -> dict[str, Any]:
    values = [{"tag": f"{group}/{n}", "simple_value": v} for n, v in row.items() if n != "step"]
    return {"step": int(row["step"]), "summary": {"value": values}}


def _append(path: Path, events: list[dict[str, Any]]) -> None:
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    with path.open("ab") as file:
        writer = RecordWriter(file)
        for event in events:
            writer.write(Event(wall_time=time.time(), **event).SerializeToString())
