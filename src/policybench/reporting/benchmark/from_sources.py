"""`policybench report`: reads results from any sources, and reports on them."""

from collections.abc import Sequence
from pathlib import Path

from policybench.analysis.anchors import load_own_anchors
from policybench.analysis.metrics import MetricChoice, refuse_unknown_metric
from policybench.analysis.reading import read_results
from policybench.reporting.benchmark.limits import refuse_unreportable
from policybench.reporting.folder import refuse_file_as_folder


def report_on_sources(
    sources: Sequence[Path], out: Path, title: str, anchors_file: Path | None, choice: MetricChoice
) -> None:
    """Write the report into `out`, and print its main numbers."""
    refuse_file_as_folder(out)
    anchors = load_own_anchors(anchors_file)
    results = read_results(sources)
    refuse_unreportable(results)
    refuse_unknown_metric(choice, results.extra_metrics)

    # Imported here so that bad input is refused without waiting for the plotting libraries.
    from policybench.reporting.benchmark.report import write_report
    from policybench.reporting.benchmark.summary import print_summary

    print_summary(write_report(results, out, title, anchors, choice))
