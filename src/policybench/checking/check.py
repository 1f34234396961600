"""`policybench check`: runs every check on an algorithm, and prints the results."""

from collections.abc import Mapping
from typing import Any

from policybench.checking.checks import check_algorithm
from policybench.checking.results import CheckStatus
from policybench.checking.subject import Subject
from policybench.experiments.planning import will_compile
from policybench.experiments.sources import algorithm_sources, resolve_algorithm


def check(algorithm: str, settings: Mapping[str, Any]) -> int:
    """Returns the exit code, which is 1 if any check failed."""
    sources = algorithm_sources(resolve_algorithm(algorithm))
    subject = Subject(sources, settings, will_compile(None, "cpu"))
    subject.config()  # refuses bad settings as bad input, and not as a failed check
    failures = 0
    for result in check_algorithm(subject):
        detail = f": {result.detail}" if result.detail else ""
        print(f"{result.status}  {result.check} ({result.actions}){detail}", flush=True)
        failures += result.status == CheckStatus.FAIL
    print(f"{algorithm} fails {failures} checks" if failures else f"{algorithm} passes")
    return 1 if failures else 0
