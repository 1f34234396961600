"""Times us, our peers and the limits in turns, so that all of them meet the same machine."""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import astuple
from itertools import pairwise
from pathlib import Path
from statistics import median

from policybench.cli.arguments import count
from policybench.experiments import versions
from policybench.running import ONE_THREAD
from policybench.running.hardware import this_machine

from .cases import CASES
from .contender import peak_megabytes

ENVIRONMENT = ONE_THREAD | {
    "JAX_PLATFORMS": "cpu",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
}
# Blocks before the timed ones: the first includes any compiling, and the end of the warm-up.
UNTIMED = 2
WHOLE_RUNS = (("ppo", 40_960), ("td3", 1_500))
Readings = list[dict[str, float]]


def take_turns(case_name: str, rounds: int) -> dict[str, Readings]:
    case = CASES[case_name]
    names = ["ours", "plain", *case.peers, case.limit]
    readings: dict[str, Readings] = {name: [] for name in names}
    with ExitStack() as stack:
        processes: dict[str, subprocess.Popen[str]] = {}
        for turn in range(1 + UNTIMED + rounds):
            for name in names:
                if turn == 0:
                    command = [sys.executable, "-m", f"{__package__}.contender", case_name, name]
                    pipe = subprocess.PIPE
                    started = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
                    processes[name] = stack.enter_context(started)
                process = processes[name]
                assert process.stdin and process.stdout
                if turn > 0:
                    print(file=process.stdin, flush=True)
                if not (line := process.stdout.readline()):
                    sys.exit(f"error: {name} failed on {case_name}")
                readings[name].append(json.loads(line))
    return readings


def block_seconds(readings: Readings) -> list[float]:
    return [after["seconds"] - before["seconds"] for before, after in pairwise(readings)]


def summarize(case_name: str, readings: dict[str, Readings]) -> tuple[list[str], list[list[str]]]:
    case = CASES[case_name]
    timed = {name: block_seconds(own)[UNTIMED:] for name, own in readings.items()}
    fastest = min(case.peers, key=lambda name: median(timed[name]))

    def ratios(name: str, other: str) -> list[float]:
        return [theirs / own for own, theirs in zip(timed[name], timed[other], strict=True)]

    lead, title = ratios("ours", fastest), f"`{case.algorithm}`, {case.task}"
    headline = [
        title,
        fastest,
        f"{median(lead):.2f}× ({min(lead):.2f}–{max(lead):.2f})",
        f"{median(ratios('plain', fastest)):.2f}×",
        f"{median(ratios('ours', case.limit)):.0%} of the {case.limit}",
    ]
    details = [
        [
            title,
            name,
            f"{case.block / median(timed[name]):,.0f}",
            f"{own[0]['seconds']:.1f}",
            f"{max(0, sum(block_seconds(own)[:UNTIMED]) - UNTIMED * median(timed[name])):.1f}",
            f"{own[-1]['megabytes']:,.0f}",
        ]
        for name, own in readings.items()
    ]
    return headline, details


def whole_run(algorithm: str, steps: int) -> list[str]:
    """The real command with its defaults, start-up, logs and checkpoints included."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "policybench", "train", algorithm, "--out", out]
        command += ["--task", "HalfCheetah-v5", "--steps", str(steps), "--eval-every", str(steps)]
        command += ["--set", "warmup_steps=0"] if algorithm == "td3" else []
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            _, _, usage = os.wait4(run.pid, 0)
        training = json.loads(Path(out, "run.json").read_text())["timing"]["training_cpu_seconds"]
    rest = usage.ru_utime + usage.ru_stime - training
    megabytes = peak_megabytes(usage)
    per_step = f"{1e6 * training / steps:,.0f}"
    return [f"`{algorithm}`", f"{steps:,}", per_step, f"{rest:.1f}", f"{megabytes:,.0f}"]


def build_seconds() -> float:
    """Compiling the kernels into an empty cache, which a machine does once."""
    from policybench.training.fast import library

    with tempfile.TemporaryDirectory() as os.environ["POLICYBENCH_CACHE"]:
        start = time.monotonic()
        library.build()
    del os.environ["POLICYBENCH_CACHE"]
    seconds = time.monotonic() - start
    library.build()
    return seconds


def print_markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rounds", type=count, default=7)
    parser.add_argument("--no-whole-runs", action="store_true", help="skip the last table")
    args = parser.parse_args()
    peers = sorted({peer for name in args.cases for peer in CASES[name].peers})
    if not all(map(importlib.util.find_spec, peers)):
        parser.error("the peers are missing: install policybench with its speed extra")
    os.environ.update(ENVIRONMENT)
    if hasattr(os, "sched_setaffinity"):  # inherited, so that no library can use a second core
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    used = versions.versions_for(["mujoco", *peers, *(["jax"] if "sbx" in peers else [])])
    print(*astuple(this_machine()), *(f"{n} {v}" for n, v in used.items()), sep=", ")
    print(f"Building the kernels takes {build_seconds():.1f} s, once per machine.\n", flush=True)
    summaries = [summarize(name, take_turns(name, args.rounds)) for name in args.cases]
    print_markdown(
        ["Case", "Fastest peer", "Ours, median (range)", "`--no-compile`", "Share of the limit"],
        [headline for headline, _ in summaries],
    )
    print_markdown(
        ["Case", "Contender", "Steps per CPU-second", "Start-up, s", "Compiling, s", "Peak MB"],
        [row for _, details in summaries for row in details],
    )
    if not args.no_whole_runs:
        print_markdown(
            ["Whole run", "Steps", "Training, µs per step", "All else, s", "Peak MB"],
            [whole_run(name, steps * times) for name, steps in WHOLE_RUNS for times in (1, 10)],
        )


if __name__ == "__main__":
    main()
