"""Mirrors a run to wandb from a process of its own, where no failure can touch the run."""

import contextlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from policybench.experiments.jobs import Job
from policybench.storage.records import description_of

# These fields of a record can hold paths of this machine.
PRIVATE_FIELDS = ("algorithm", "task_source", "context")


class Mirror:
    def __init__(self, mode: str, job: Job, folder: Path) -> None:
        with (folder / "wandb.log").open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(folder)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                env={"WANDB_ERROR_REPORTING": "false", **os.environ, "WANDB_MODE": mode},
                start_new_session=True,  # it ends when its input does, not at Ctrl-C
            )
        self._writer = ThreadPoolExecutor(1)  # a stalled mirror must not stall training
        self._sent: dict[str, int] = {}
        described = description_of(job)
        self._send({key: value for key, value in described.items() if key not in PRIVATE_FIELDS})

    def send_new(self, group: str, rows: list[dict[str, float]]) -> None:
        for row in rows[self._sent.get(group, 0) :]:
            values = {f"{group}/{name}": value for name, value in row.items() if name != "step"}
            self._send({"env_step": row["step"]} | values)
        self._sent[group] = len(rows)

    def finish(self, seconds: float) -> bool:
        """Wait this long for the mirror to end. Returns whether everything was mirrored."""
        assert self._process.stdin
        self._writer.submit(self._process.stdin.close)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        self._process.kill()
        self._writer.shutdown()
        return self._process.wait() == 0

    def _send(self, message: dict[str, Any]) -> None:
        assert self._process.stdin
        self._writer.submit(self._process.stdin.write, json.dumps(message).encode() + b"\n")


def _serve(folder: str) -> None:
    import wandb

    record = json.loads(sys.stdin.readline())
    suite, label, task = record["suite"], record["label"], record["task"]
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
    with wandb.init(
        dir=folder,
        project=os.environ.get("WANDB_PROJECT", "policybench"),
        group="/".join(filter(None, (suite, label, task))),
        job_type=label[:64],
        name=f"{label} {task} seed {record['seed']}",
        config=record,
        settings=private,
    ) as run:
        # With `step=`, wandb would drop rows that arrive out of order.
        run.define_metric("*", step_metric="env_step")
        for line in sys.stdin:
            run.log(json.loads(line))


if __name__ == "__main__":
    _serve(sys.argv[1])
