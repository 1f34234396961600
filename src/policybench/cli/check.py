"""The arguments of `policybench check`."""

import argparse

from policybench.cli.arguments import add_settings_option


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("algorithm", help="a built-in name, or the path of a file")
    add_settings_option(parser)


def run(args: argparse.Namespace) -> int:
    from policybench.checking.check import check

    return check(args.algorithm, dict(args.set))
