"""Finds out before any training whether this machine can mirror runs to wandb's server."""

import logging
import subprocess
import sys

from policybench.errors import UsageError
from policybench.running.messages import Execution
from policybench.running.mirror import FINISH_SECONDS, wandb_environment

REMEDY = "run `wandb login` or set WANDB_API_KEY, or else use --wandb offline"
# wandb raises the same error for a key that is refused and for a server that gives no answer.
# Only the text of the second tells them apart.
NO_ANSWER = "did not respond in time"


def require_login(execution: Execution) -> None:
    if problem := login_problem(execution):
        raise UsageError(problem)


def login_problem(execution: Execution) -> str | None:
    """The reason why --wandb online cannot work here, with the remedy, if there is one.

    A server that gives no answer is no such reason, because it may be back before the runs end.
    """
    if execution.wandb != "online":
        return None
    try:
        # In a process of its own, as wandb starts threads and a service that stay until the exit.
        answer = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            env=wandb_environment(execution),
            timeout=FINISH_SECONDS,
        ).stdout.strip()
    except subprocess.TimeoutExpired:
        answer = NO_ANSWER
    if NO_ANSWER in answer:
        logging.warning("wandb's server does not answer, so the runs may not be mirrored")
        return None
    return answer or None


def _ask_wandb() -> str:
    """The problem, or an empty string if there is none."""
    import wandb

    try:
        if not wandb.login(prompt=False, verify=True):
            return f"--wandb online needs a login: {REMEDY}"
    except wandb.errors.AuthenticationError as error:
        return f"wandb does not accept the login ({error}): {REMEDY}"
    except (wandb.errors.UsageError, ValueError) as error:  # a bad WANDB_PROJECT, for example
        return f"wandb does not accept its settings: {error}"
    return ""


if __name__ == "__main__":
    print(_ask_wandb())
