"""What runs were timed on. CPU times can be compared only on one kind of processor."""

from collections import defaultdict
from collections.abc import Iterable

from policybench.analysis.study import BandedCurve, Study
from policybench.storage.records import Provenance


def processor_of(record: Provenance | None) -> str:
    if not record or not record.hardware:
        return "an unknown processor"
    name = record.hardware.cpu
    # Virtual machines of different generations often share a name.
    if record.hardware.generation:
        name += f" ({record.hardware.generation})"
    return name if record.device == "cpu" else f"{name} with a GPU"


def processors_of(records: Iterable[Provenance]) -> list[str]:
    return sorted({processor_of(record) for record in records if record.hardware})


def timed_curves(study: Study, task: str) -> dict[str, dict[str, BandedCurve]]:
    """By processor and algorithm, the curves against the CPU time of the seeds that ran there.

    The processor with the most algorithms comes first. One that adds no algorithm is left out.
    """
    curves_on: dict[str, dict[str, BandedCurve]] = defaultdict(dict)
    for name, cell in study.cells_on(task).items():
        seeds_on = defaultdict(list)
        for run in study.results.by_cell[name, task]:
            if run.seed in cell.runs:
                seeds_on[processor_of(run.provenance)].append(run.seed)
        for processor, seeds in seeds_on.items():
            if curve := cell.timed_curve(seeds):
                curves_on[processor][name] = curve
    needed = {}
    shown: set[str] = set()
    for processor in sorted(curves_on, key=lambda each: (-len(curves_on[each]), each)):
        if not shown.issuperset(curves_on[processor]):
            needed[processor] = curves_on[processor]
            shown.update(curves_on[processor])
    return needed
