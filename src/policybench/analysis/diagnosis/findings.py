"""Looks for each symptom in every run, and joins the seeds that share one into a finding."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from policybench.analysis.diagnosis.logs import RunLog
from policybench.analysis.diagnosis.symptoms import SYMPTOMS, Symptom
from policybench.analysis.metrics import TaskScale
from policybench.analysis.results import name_seeds


class DiagnosisFinding(NamedTuple):
    algorithm: str
    task: str
    symptom: Symptom
    evidence: dict[int, str]  # for each seed that shows the symptom

    def __str__(self) -> str:
        seed, evidence = next(iter(self.evidence.items()))
        example = f"in seed {seed}, " if len(self.evidence) > 1 else ""
        return (
            f"{self.algorithm} on {self.task}, {name_seeds(self.evidence)}: {self.symptom.name} "
            f"({example}{evidence}). {self.symptom.remedy}"
        )


def diagnose(logs: Iterable[RunLog], scales: Mapping[str, TaskScale]) -> list[DiagnosisFinding]:
    found: dict[tuple[str, str, Symptom], dict[int, str]] = defaultdict(dict)
    for log in logs:
        run = log.run
        for symptom in SYMPTOMS:
            if evidence := symptom.look_for(log, scales[run.task]):
                found[run.algorithm, run.task, symptom][run.seed] = evidence
    return [DiagnosisFinding(*key, evidence) for key, evidence in found.items()]
