"""`policybench compare`: judges whether one set of stored results is worse than another."""

from dataclasses import dataclass
from pathlib import Path

from policybench.analysis.reading import read_results
from policybench.regression.judging.random_scores import load_random_scores
from policybench.regression.judging.verdicts import judge_results
from policybench.regression.presentation.output import present


@dataclass(frozen=True)
class CompareRequest:
    baseline: Path
    candidate: Path
    margin: float
    anchors: Path | None
    out: Path
    as_json: bool


def compare(request: CompareRequest) -> int:
    """Judge the candidate and report on it. Returns the exit code of the verdict."""
    baseline, candidate = read_results([request.baseline]), read_results([request.candidate])
    random_scores = load_random_scores(set(baseline.runs["task"]), request.anchors)
    judgement = judge_results(baseline, candidate, random_scores, request.margin)
    present(judgement, request.out, request.as_json)
    return judgement.verdict.exit_code
