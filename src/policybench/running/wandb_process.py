"""The process that hands one run to wandb. The other end is mirror.py.

It reads messages in JSON: the run's description, then rows of metrics, and last the run's ending.
"""

import hashlib
import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from policybench.running.messages import Ending
from policybench.running.mirror import FINISH_SECONDS

# wandb shows a run as finished only if its exit code is 0. It uses 255 itself for Ctrl-C.
EXIT_CODES = {Ending.COMPLETE: 0, Ending.FAILED: 1, Ending.INTERRUPTED: 255}
# The longest names that wandb's server accepts. Offline, a longer one fails only at `wandb sync`.
GROUP_LIMIT = 128
NAME_LIMIT = 128
JOB_TYPE_LIMIT = 64


def shortened(text: str, limit: int) -> str:
    """The text if it fits in `limit` bytes, and otherwise its start with a hash of all of it."""
    encoded = text.encode()
    if len(encoded) <= limit:
        return text
    suffix = f"-{hashlib.sha256(encoded).hexdigest()[:8]}"
    return encoded[: limit - len(suffix)].decode(errors="ignore") + suffix


def joined(parts: list[str], separator: str, limit: int) -> str:
    """The parts as one name. If that is too long, each part gets an equal share of the limit."""
    if len(separator.join(parts).encode()) > limit:
        share = limit // len(parts) - len(separator)
        parts = [shortened(part, share) for part in parts]
    return separator.join(parts)


def _messages(connection: Connection, trainer_pid: int) -> Iterator[Any]:
    """Ends when the process that trains has died."""
    with suppress(EOFError, OSError):
        # A process that the task forked can keep the connection open after the trainer's death,
        # so we also look whether the trainer is still our parent.
        while connection.poll(1) or os.getppid() == trainer_pid:
            if connection.poll():
                yield json.loads(connection.recv_bytes())


def _open_run(folder: str, description: dict[str, Any]) -> Any:
    import wandb

    suite, label, task = description["suite"], description["label"], description["task"]
    # Only what is listed here leaves the machine: no host name, path, git remote or console output.
    private = wandb.Settings(
        console="off",
        disable_git=True,
        save_code=False,
        host="anonymous",
        x_disable_meta=True,
        x_disable_stats=True,
        x_disable_machine_info=True,
        x_save_requirements=False,
    )
    return wandb.init(
        dir=folder,
        group=joined([part for part in (suite, label, task) if part], "/", GROUP_LIMIT),
        job_type=shortened(label, JOB_TYPE_LIMIT),
        name=joined([label, task, f"seed {description['seed']}"], " ", NAME_LIMIT),
        config=description,
        settings=private,
    )


def _serve(folder: str, messages: Iterator[Any]) -> None:
    run = _open_run(folder, next(messages))
    # With `step=`, wandb would drop rows that arrive out of order.
    run.define_metric("*", step_metric="env_step")
    ending = Ending.FAILED  # unless the run lives to tell us otherwise
    for message in messages:
        if isinstance(message, str):
            ending = Ending(message)
            break
        run.log(message)
    signal.alarm(FINISH_SECONDS)  # a run that has died cannot kill us if the upload hangs
    run.summary["status"] = ending.value
    internal_log = Path(run.settings.log_internal)
    run.finish(EXIT_CODES[ending])
    # wandb finishes as usual after its server has refused the rows. Only its log tells.
    if internal_log.exists() and b"filestream: fatal error" in internal_log.read_bytes():
        sys.exit("wandb's server refused the upload")


if __name__ == "__main__":
    run_folder, descriptor, parent_pid = sys.argv[1:]
    _serve(run_folder, _messages(Connection(int(descriptor), writable=False), int(parent_pid)))
