"""The argument types and options that several commands share."""

import argparse
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from policybench.experiments.planning import SuiteOptions
    from policybench.running.messages import Execution

GITHUB = "https://raw.githubusercontent.com"


def count(text: str) -> int:
    """A whole number from 1 up, which may be written as `1e6`."""
    return _whole_number(text, minimum=1)


def index(text: str) -> int:
    """A whole number from 0 up."""
    return _whole_number(text, minimum=0)


def _whole_number(text: str, minimum: int) -> int:
    try:
        number = float(text)
    except ValueError:
        number = float("nan")
    if not number.is_integer() or not minimum <= number < 2**53:
        raise argparse.ArgumentTypeError(f"needs a whole number from {minimum} up, not {text!r}")
    return int(number)


def seconds(text: str) -> float:
    try:
        if float(text) >= 0:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"needs a number of seconds from 0 up, not {text!r}")


def setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"needs KEY=VALUE, not {text!r}")
    try:
        return key.replace("-", "_"), json.loads(value)
    except ValueError:
        return key.replace("-", "_"), value


def share(text: str) -> float:
    try:
        if 0 < float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"needs a share between 0 and 1, such as 0.2, not {text!r}")


def add_sources_argument(parser: argparse.ArgumentParser) -> None:
    kinds = "a result folder, baseline, score table, or Stable-Baselines3 or CleanRL logs"
    parser.add_argument("sources", nargs="+", type=Path, metavar="SOURCE", help=kinds)
    add_columns_option(parser)


def assignment(text: str) -> tuple[str, str]:
    """The key is a word, or else all before the last =, as a variant's name may hold one."""
    key, equals, header = text.partition("=")
    if " " in key:
        key, equals, header = text.rpartition("=")
    if not (equals and header):
        raise argparse.ArgumentTypeError(f"needs two names joined by =, not {text!r}")
    return key, header


def add_columns_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--columns",
        type=assignment,
        nargs="+",
        default=[],
        metavar="KEY=HEADER",
        help="which columns of a table hold the algorithm, task, seed, step and return",
    )


def add_curves_options(parser: argparse.ArgumentParser) -> None:
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument(
        "--curves", metavar="PLACE", help="fetch the published curves from a folder or mirror"
    )
    origin.add_argument(
        "--download",
        dest="curves",
        action="store_const",
        const=GITHUB,
        help="fetch the published curves from GitHub",
    )


def add_verdict_options(parser: argparse.ArgumentParser, out: Path) -> None:
    parser.add_argument(
        "--margin",
        type=share,
        default=0.2,
        help="the drop to rule out, as a share of the baseline's gain over a random policy "
        "(default: %(default)s)",
    )
    parser.add_argument(
        "--anchors", type=Path, metavar="FILE", help="random scores for tasks of your own"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    parser.add_argument(
        "--out",
        type=Path,
        default=out,
        metavar="DIR",
        help="for the curves, summary.md and verdict.json (default: %(default)s)",
    )


def add_settings_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        type=setting,
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help="options of the algorithm; `policybench list ALGORITHM` shows them",
    )


def add_suite_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--algorithms", nargs="+", metavar="A", help="only these; a file joins the suite")
    add("--tasks", nargs="+", metavar="ID", help="only these")
    add("--steps", type=count, metavar="N", help="the budget for every task")
    add(
        "--jobs",
        type=count,
        metavar="N",
        help="runs at a time (default: as cores and memory allow)",
    )


def add_environments_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--environments", type=Path, metavar="FILE", help="the suite file that defines --task"
    )


def add_keep_policies_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--keep-policies",
        type=index,
        nargs="+",
        default=[],
        metavar="STEP",
        help="also save the policy at these steps",
    )


def add_execution_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--compile",
        action=argparse.BooleanOptionalAction,
        help="replay updates without Python (default: wherever there is a C++ compiler)",
    )
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="default: cpu")
    parser.add_argument(
        "--precision",
        choices=("float32", "bfloat16"),
        help="of the factors in an update's large products (default: float32, or the suite's)",
    )
    parser.add_argument(
        "--wandb",
        choices=("off", "online", "offline"),
        default="off",
        help="mirror the runs to Weights & Biases, also those already done (default: off)",
    )
    parser.add_argument(
        "--tensorboard", action="store_true", help="mirror the runs to a log in each one's folder"
    )
    parser.add_argument(
        "--keep", action="store_true", help="keep the runs whole, so that more steps extend them"
    )
    parser.add_argument(
        "--checkpoint-every", type=seconds, default=60, metavar="SECONDS", help="default: 60"
    )


def execution_from(args: argparse.Namespace, on_cluster: bool = False) -> "Execution":
    """Refuses --wandb online without a login. A cluster's workers check their own logins."""
    from policybench.running.messages import Execution
    from policybench.running.tensorboard_logs import require_tensorboard
    from policybench.running.wandb_login import require_login

    project = os.environ.get("WANDB_PROJECT")
    execution = Execution(args.checkpoint_every, args.wandb, project, args.tensorboard, args.keep)
    if args.tensorboard:
        require_tensorboard()
    if not on_cluster:
        require_login(execution)
    return execution


def suite_options_from(args: argparse.Namespace) -> "SuiteOptions":
    from policybench.experiments.planning import SuiteOptions

    return SuiteOptions(
        algorithms=args.algorithms,
        tasks=args.tasks,
        seeds=args.seeds,
        first_seed=getattr(args, "first_seed", None),
        steps=args.steps,
        compiled=args.compile,
        device=args.device,
        precision=args.precision,
        keep_policies=getattr(args, "keep_policies", None),
    )
