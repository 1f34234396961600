"""policybench check"""

import argparse

from policybench.cli.arguments import add_settings_option


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("algorithm", help="a built-in name, or the path of a file")
    add_settings_option(parser)


def run(args: argparse.Namespace) -> int:
    from policybench.checking.checks import check_algorithm
    from policybench.checking.subject import Subject
    from policybench.running.loading import load_algorithm
    from policybench.running.planning import will_compile
    from policybench.running.sources import algorithm_sources, resolve_algorithm

    module = load_algorithm(algorithm_sources(resolve_algorithm(args.algorithm)))
    subject = Subject(module, dict(args.set), will_compile(None, "cpu"))
    subject.config()  # refuses bad settings as bad input, not as a failed check
    failures = 0
    for result in check_algorithm(subject):
        detail = f": {result.detail}" if result.detail else ""
        print(f"{result.status}  {result.check} ({result.actions}){detail}", flush=True)
        failures += result.status == "FAIL"
    print(f"{args.algorithm} fails {failures} checks" if failures else f"{args.algorithm} passes")
    return 1 if failures else 0
