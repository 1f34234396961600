"""The arguments of `policybench list`."""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("algorithm", nargs="?", help="list this algorithm's options instead")


def run(args: argparse.Namespace) -> int:
    from policybench.experiments.listing import print_built_ins, print_options

    if args.algorithm:
        print_options(args.algorithm)
    else:
        print_built_ins()
    return 0
