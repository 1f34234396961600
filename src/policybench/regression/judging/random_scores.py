"""Looks up the return of a random policy on each task. Gains are measured from it."""

import re
from collections.abc import Iterable
from pathlib import Path

from policybench.analysis.anchors import load_anchors


def load_random_scores(tasks: Iterable[str], anchors_file: Path | None) -> dict[str, float]:
    """The random score of each of these tasks that has an anchor.

    A built-in anchor also serves for other versions of its task, whose random score is nearly the
    same. An anchor from the user's file serves only for the task that it names.
    """
    by_id = load_anchors(anchors_file)
    by_name = {_without_version(task): anchor for task, anchor in load_anchors().items()}
    found = {task: by_id.get(task) or by_name.get(_without_version(task)) for task in tasks}
    return {task: anchor.random for task, anchor in found.items() if anchor}


def _without_version(task: str) -> str:
    return re.sub(r"-v[0-9]+$", "", task)
