"""`policybench compare`: judges whether one set of stored results is worse than another."""

from dataclasses import dataclass, replace
from pathlib import Path

from policybench.analysis.anchors import load_own_anchors
from policybench.analysis.metrics import MetricChoice, refuse_unknown_metric
from policybench.analysis.reading import read_results
from policybench.analysis.task_facts import facts_by_task
from policybench.regression.judging.verdicts import judge_results
from policybench.regression.judging.yardsticks import choose_yardsticks
from policybench.regression.presentation.output import present


@dataclass(frozen=True)
class CompareRequest:
    baseline: Path
    candidate: Path
    metric: MetricChoice
    margin: float
    anchors: Path | None
    out: Path
    as_json: bool


def compare(request: CompareRequest) -> int:
    """Judge the candidate and report on it. Returns the exit code of the verdict."""
    baseline, candidate = read_results([request.baseline]), read_results([request.candidate])
    refuse_unknown_metric(request.metric, [*baseline.extra_metrics, *candidate.extra_metrics])
    own_anchors = load_own_anchors(request.anchors)
    yardsticks, notes = choose_yardsticks(
        facts_by_task(baseline), facts_by_task(candidate), request.metric, own_anchors
    )
    judgement = judge_results(baseline, candidate, yardsticks, request.margin)
    judgement = replace(judgement, notes=[*notes, *judgement.notes])
    present(judgement, request.out, request.as_json)
    return judgement.verdict.exit_code
