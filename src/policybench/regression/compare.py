"""`policybench compare`: judges whether one set of stored results is worse than another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from policybench.analysis.anchors import load_own_anchors
from policybench.analysis.atlas.matching import series_named
from policybench.analysis.metrics import MetricChoice, refuse_unknown_metric
from policybench.analysis.readers.table_columns import Columns
from policybench.analysis.reading import read_results
from policybench.analysis.results import Results, tabulate
from policybench.analysis.short_runs import refuse_uncut
from policybench.analysis.task_facts import facts_by_task
from policybench.errors import UsageError, unknown


@dataclass(frozen=True)
class CompareRequest:
    baseline: Path
    candidate: Path | None  # None if the baseline holds both sides of each pair
    pairs: Sequence[Sequence[str]]  # of the baseline's algorithm and the candidate's
    published: str | None  # a name in the atlas; `baseline` is then the user's own results
    columns: Columns
    until: int | None
    metric: MetricChoice
    margin: float
    anchors: Path | None
    out: Path
    as_json: bool


def compare(request: CompareRequest) -> int:
    """Judge the candidate and report on it. Returns the exit code of the verdict."""
    if request.published:
        if request.candidate or request.pairs:
            raise UsageError("--published is the baseline, so name only your own results beside it")
        series_named(request.published)  # refuses an unknown one
    elif not (request.candidate or request.pairs):
        raise UsageError("name the candidate's results, or add --pair or --published")
    baseline = candidate = read_results([request.baseline], request.columns, request.until)
    if request.candidate:
        candidate = read_results([request.candidate], request.columns, request.until)
    if request.pairs:
        baseline, candidate = _side(baseline, request.pairs, 0), _side(candidate, request.pairs, 1)
    for results in (baseline, candidate):
        refuse_uncut(request.until, results)
    refuse_unknown_metric(request.metric, [*baseline.extra_metrics, *candidate.extra_metrics])
    own_anchors = load_own_anchors(request.anchors)

    # Imported here so that bad input is refused without waiting for SciPy and Matplotlib.
    from policybench.regression.judging.published import judge_against_published
    from policybench.regression.judging.verdicts import judge_results
    from policybench.regression.judging.yardsticks import choose_yardsticks
    from policybench.regression.presentation.output import present

    yardsticks, notes = choose_yardsticks(
        facts_by_task(baseline), facts_by_task(candidate), request.metric, own_anchors
    )
    if request.published:
        judgement = judge_against_published(
            request.published, candidate, yardsticks, request.margin
        )
    else:
        judgement = judge_results(baseline, candidate, yardsticks, request.margin)
    judgement = replace(judgement, notes=[*notes, *judgement.notes])
    present(judgement, request.out, request.as_json)
    return judgement.verdict.exit_code


def _side(results: Results, pairs: Sequence[Sequence[str]], position: int) -> Results:
    """The algorithms at this position in the pairs, each under a name that both sides share."""
    present, runs = list(dict.fromkeys(results.runs["algorithm"])), []
    for names in dict.fromkeys(map(tuple, pairs)):
        if names[position] not in present:
            side = ("baseline", "candidate")[position]
            raise unknown(f"algorithm of the {side}", names[position], present)
        own = (run for run in results.as_runs() if run.algorithm == names[position])
        runs += [replace(run, algorithm=" → ".join(names)) for run in own]
    return tabulate(runs)
