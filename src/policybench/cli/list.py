"""policybench list"""

import argparse
import ast
import json

from policybench.cli.tables import print_table


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("algorithm", nargs="?", help="list this algorithm's options instead")


def run(args: argparse.Namespace) -> int:
    from policybench.paths import BENCHMARKS
    from policybench.running import sources
    from policybench.running.loading import config_values, explanations, load_algorithm, make_config
    from policybench.running.suites import load_suite

    if args.algorithm:
        code = sources.algorithm_sources(sources.resolve_algorithm(args.algorithm))
        defaults = config_values(make_config(load_algorithm(code), {}, args.algorithm))
        meaning = explanations(code[sources.MAIN])
        rows = [
            [name, json.dumps(value), meaning.get(name, "")] for name, value in defaults.items()
        ]
        print_table(["option", "default", "meaning"], rows)
        return 0

    def summary(name: str) -> str:
        docstring = ast.get_docstring(ast.parse(sources.algorithm_sources(name)[sources.MAIN].text))
        return (docstring or "").partition("\n")[0]

    print_table(
        ["algorithm", ""], [[name, summary(name)] for name in sources.built_in_algorithms()]
    )
    print()
    suites = [load_suite(path) for path in sorted((BENCHMARKS / "suites").glob("*.toml"))]
    print_table(["suite", ""], [[suite.name, suite.file.description] for suite in suites])
    print("\npresets:", *sorted(path.stem for path in (BENCHMARKS / "presets").glob("*.toml")))
    return 0
