"""Takes absolute paths out of the names of algorithms and tasks, without merging any two names.

A name can hold a path: a user's own ppo.py is named by it, a grid can vary an option whose values
are files, and a score table can use any name at all.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from policybench.analysis.anchors import Anchor
from policybench.analysis.results import Results, tabulate, without_notes_on
from policybench.files import without_paths
from policybench.storage.run_results import RunResult


def with_short_names(
    results: Results, anchors: Mapping[str, Anchor]
) -> tuple[Results, Mapping[str, Anchor]]:
    """The same results under their short names, and the anchors of their tasks under those."""
    algorithms, tasks = short_names(results.runs["algorithm"]), short_names(results.runs["task"])
    own_anchors = {short: anchors[task] for task, short in tasks.items() if task in anchors}
    changed = {name: short for name, short in (algorithms | tasks).items() if short != name}
    if not changed:
        return results, own_anchors
    # The longest names go first, since one path can be the beginning of another.
    long_name = re.compile("|".join(map(re.escape, sorted(changed, key=len, reverse=True))))
    notes = [long_name.sub(lambda match: changed[match[0]], note) for note in results.notes]
    return tabulate(
        [_renamed(run, algorithms, tasks) for run in results.as_runs()], notes
    ), own_anchors


def with_display_names(results: Results, names: Mapping[str, str]) -> Results:
    """The same results with their algorithms renamed."""
    if all(name == new for name, new in names.items()):
        return results
    runs, tasks = results.as_runs(), {task: task for task in results.runs["task"]}
    notes = without_notes_on(runs, results.notes)
    return tabulate([_renamed(run, names, tasks) for run in runs], notes)


def short_names(names: Iterable[str]) -> dict[str, str]:
    """For each name, one in which every path is cut to its last part.

    Names that would become equal keep as many folders as it takes to tell them apart, so
    /home/me/old/ppo.py and /home/me/new/ppo.py become old/ppo.py and new/ppo.py.
    """
    sharing: dict[str, list[str]] = {}
    for name in sorted(set(names)):
        sharing.setdefault(without_paths(name), []).append(name)
    shortened: dict[str, str] = {}
    taken = set(sharing)
    for shortest, group in sharing.items():
        distinct = [shortest] if len(group) == 1 else _told_apart(group, taken - {shortest})
        shortened.update(zip(group, distinct, strict=True))
        taken.update(distinct)
    return shortened


def _told_apart(names: list[str], taken: set[str]) -> list[str]:
    most_parts = max(len(re.split(r"[/\\]", name)) for name in names)
    for parts in range(2, most_parts + 1):
        longer = [without_paths(name, parts_kept=parts) for name in names]
        if len(set(longer) - taken) == len(names):
            return longer
    # No number of folders tells /ppo.py from ppo.py.
    return [f"{without_paths(name)} (no. {number})" for number, name in enumerate(names, start=1)]


def _renamed(run: RunResult, algorithms: Mapping[str, str], tasks: Mapping[str, str]) -> RunResult:
    provenance = run.provenance
    if provenance and (base := provenance.context.variant_of):
        context = replace(provenance.context, variant_of=algorithms.get(base, base))
        provenance = replace(provenance, context=context)
    return replace(
        run, algorithm=algorithms[run.algorithm], task=tasks[run.task], provenance=provenance
    )
