"""The arguments of `policybench export`."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("policy", type=Path, metavar="POLICY", help="a saved policy, or the folder of a run")
    add("--out", type=Path, required=True, metavar="FILE", help="the .onnx file to write")


def run(args: argparse.Namespace) -> int:
    from policybench.playback.onnx_export import export_onnx

    export_onnx(args.policy, args.out)
    return 0
