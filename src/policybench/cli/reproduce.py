"""The arguments of `policybench reproduce`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from policybench.cli.arguments import count
from policybench.errors import UsageError
from policybench.reproduction.downloads import GITHUB, fetch

if TYPE_CHECKING:
    from policybench.reproduction.claims import Claim
    from policybench.reproduction.judging import Judgement

RUNS, LOCAL_REPORT = Path("results/runs/reproduce"), Path("reports/local/reproduce")
TABLES, SAVED_REPORT = Path("results/reproduce"), Path("reports/reproduce")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("ids", nargs="*", metavar="CLAIM", help="default: the standard claims")
    add("--claims", type=Path, metavar="FILE", help="your own claims, in place of the built-in")
    add("--list", action="store_true", help="only list the claims, with their costs")
    add("--no-train", action="store_true", help="only judge the runs that exist")
    add("--save", action="store_true", help="merge the complete claims into the saved tables")
    add("--from-saved", action="store_true", help="only report on the saved tables")
    add("--jobs", type=count, metavar="N", help="runs at a time (default: the number of cores)")
    add("--results", type=Path, metavar="DIR", default=RUNS, help=f"default: {RUNS}")
    add("--tables", type=Path, metavar="DIR", default=TABLES, help=f"default: {TABLES}")
    add("--out", type=Path, metavar="DIR", help=f"default: {LOCAL_REPORT}, or {SAVED_REPORT}")
    origin = parser.add_mutually_exclusive_group().add_argument
    origin("--curves", metavar="PLACE", help="fetch the published curves from a folder or mirror")
    origin("--download", dest="curves", action="store_const", const=GITHUB, help="or from GitHub")


def run(args: argparse.Namespace) -> int:
    from policybench.reproduction.claims import describe, load_claims, select

    _check_options(args)
    claims = load_claims(args.claims)
    if args.ids or not (args.list or args.from_saved):
        claims = select(claims, args.ids)
    if args.list:
        print("\n".join(map(describe, claims)))
        return 0

    from policybench.reproduction.curves import published_curve

    # Before training, so that a missing or altered file costs no time.
    for claim in claims if args.curves else []:
        for name, checksum in claim.pinned_curves.items():
            fetch(args.curves, name, checksum)
    curves = {claim.id: published_curve(claim) for claim in claims}
    judgements, failed = (
        (_judge_saved(claims, args), False) if args.from_saved else _judge_local(claims, args)
    )

    from policybench.reproduction.report import write_report
    from policybench.reproduction.summary import as_text
    from policybench.reproduction.verdicts import BELOW, NOT_RUN

    print(as_text(judgements))
    # The saved report covers every built-in claim, so nothing narrower takes its place unasked.
    whole = args.from_saved and not (args.ids or args.claims) and args.tables == TABLES
    out = args.out or (SAVED_REPORT if whole else LOCAL_REPORT)
    print(f"report: {write_report(judgements, curves, out)}")
    if args.from_saved:
        return 0
    verdicts = {judgement.verdict for judgement in judgements}
    return 1 if failed or BELOW in verdicts else 3 if NOT_RUN in verdicts else 0


def _check_options(args: argparse.Namespace) -> None:
    if args.save and (args.from_saved or args.list):
        raise UsageError("--save stores runs, which --from-saved and --list do not read; drop one")
    for folder in (args.results, args.tables, args.out):
        if folder and folder.is_file():
            raise UsageError(f"{folder} is a file, where a folder is needed")


def _judge_saved(claims: list["Claim"], args: argparse.Namespace) -> list["Judgement"]:
    from policybench.reproduction.evidence import saved_runs
    from policybench.reproduction.judging import judge

    if not (runs := saved_runs(args.tables)):
        raise UsageError(f"{args.tables} holds no saved claims; store some with --save")
    return [judge(claim, runs) for claim in claims]


def _judge_local(claims: list["Claim"], args: argparse.Namespace) -> tuple[list["Judgement"], bool]:
    """Also says whether a run failed."""
    from policybench.reproduction.evidence import local_runs, save
    from policybench.reproduction.judging import judge
    from policybench.reproduction.training import cost_statement, plan_claim
    from policybench.running.runner import run_jobs

    failures = []
    if not args.no_train:
        jobs = [job for claim in claims for job in plan_claim(claim, args.claims)]
        print(cost_statement(claims, jobs, args.results), flush=True)
        failures = run_jobs(jobs, args.results, args.jobs)
    judgements = [judge(claim, local_runs(claim, args.results)) for claim in claims]
    if args.save:
        complete = [judgement for judgement in judgements if judgement.runs]
        if complete:
            save([run for judgement in complete for run in judgement.runs], args.tables)
        print(f"saved {len(complete)} of {len(claims)} claims in {args.tables}")
    return judgements, bool(failures) or any(judgement.failed for judgement in judgements)
