"""Measures each built-in algorithm against the one that it builds on."""

from collections.abc import Iterator
from typing import NamedTuple

from policybench.analysis.bootstrap import Estimate, iqm_difference
from policybench.analysis.results import provenances
from policybench.analysis.study import Study

# By algorithm: the one that it builds on, and what it adds.
LINEAGE = {
    "reinforce_baseline": ("reinforce", "a learned baseline"),
    "actor_critic": ("reinforce", "a learned Q in place of the return"),
    "a2c": ("actor_critic", "advantages from TD errors"),
    "a3c": ("a2c", "asynchronous workers"),
    "vpg": ("a2c", "many critic steps on large rollouts"),
    "npg": ("vpg", "the natural gradient"),
    "trpo": ("npg", "a line search under a KL bound"),
    "ppo": ("trpo", "many steps on a clipped objective"),
    "ddpg": ("ppo", "the gradient of a Q learned from replay"),
    "td3": ("ddpg", "guards against overestimation"),
    "sac_v": ("td3", "entropy in the return"),
    "sac": ("sac_v", "a learned temperature"),
    "tqc": ("sac", "truncated quantiles"),
    "droq": ("sac", "many updates of critics that use dropout"),
    "td7": ("td3", "learned embeddings and prioritised replay"),
    "crossq": ("sac", "batch renormalisation in place of target networks"),
    "simba": ("sac", "residual networks"),
}


class IdeaEffect(NamedTuple):
    idea: str
    algorithm: str  # this and `base` are names in the study
    base: str
    tasks: list[str]
    change: Estimate  # of the normalised final IQM


def idea_effects(study: Study) -> Iterator[IdeaEffect]:
    shown_as = _built_in_entries(study)
    for algorithm, (base, idea) in LINEAGE.items():
        # One missing link is bridged. Across more, the effect would belong to no idea.
        if base not in shown_as and base in LINEAGE:
            base, earlier_idea = LINEAGE[base]
            idea = f"{earlier_idea}, plus {idea}"
        if algorithm not in shown_as or base not in shown_as:
            continue
        new, old = shown_as[algorithm], shown_as[base]
        tasks = [
            task
            for task in study.anchored_tasks(new, old)
            if study.cells[new, task].budget == study.cells[old, task].budget
        ]
        if tasks:
            change = iqm_difference(study.scores(new, tasks), study.scores(old, tasks))
            yield IdeaEffect(idea, new, old, tasks, change)


def _built_in_entries(study: Study) -> dict[str, str]:
    """The study's name for each algorithm that it holds once, and under no other label.

    A variant, a file or an outside result may have a built-in name and lack its idea.
    """
    names_of: dict[str, set[str]] = {}
    for name, record in provenances(study.results.runs):
        if record.label == record.algorithm:
            names_of.setdefault(record.algorithm, set()).add(name)
    return {algorithm: names.pop() for algorithm, names in names_of.items() if len(names) == 1}
