"""`policybench list`: prints the built-in algorithms, suites and presets, or one's options."""

import ast
import json

from policybench.experiments import sources
from policybench.experiments.loading import config_values, explanations, load_algorithm, make_config
from policybench.experiments.suites import load_suite
from policybench.paths import BENCHMARKS
from policybench.text_tables import print_table


def print_options(algorithm: str) -> None:
    code = sources.algorithm_sources(sources.resolve_algorithm(algorithm))
    defaults = config_values(make_config(load_algorithm(code), {}, algorithm))
    meaning = explanations(code[sources.MAIN])
    rows = [[name, json.dumps(value), meaning.get(name, "")] for name, value in defaults.items()]
    print_table(["option", "default", "meaning"], rows)


def print_built_ins() -> None:
    algorithms = sources.built_in_algorithms()
    print_table(["algorithm", ""], [[name, _summary(name)] for name in algorithms])
    print()
    suites = [load_suite(path) for path in sorted((BENCHMARKS / "suites").glob("*.toml"))]
    print_table(["suite", ""], [[suite.name, suite.file.description] for suite in suites])
    print("\npresets:", *sorted(path.stem for path in (BENCHMARKS / "presets").glob("*.toml")))


def _summary(algorithm: str) -> str:
    """The first line of the algorithm's docstring."""
    text = sources.algorithm_sources(algorithm)[sources.MAIN].text
    return (ast.get_docstring(ast.parse(text)) or "").partition("\n")[0]
