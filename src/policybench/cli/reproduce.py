"""policybench reproduce"""

import argparse
from pathlib import Path

from policybench.cli.arguments import count


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("ids", nargs="*", metavar="CLAIM", help="default: the standard claims")
    add("--claims", type=Path, metavar="FILE", help="your own claims, in place of the built-in")
    add("--no-train", action="store_true", help="only judge the runs that exist")
    add("--jobs", type=count, metavar="N", help="runs at a time (default: the number of cores)")
    add("--results", type=Path, metavar="DIR", default=Path("results/runs/reproduce"))


def run(args: argparse.Namespace) -> int:
    from policybench.reproduction.claims import load_claims, select
    from policybench.reproduction.evidence import local_runs
    from policybench.reproduction.judging import judge
    from policybench.reproduction.summary import verdict_table
    from policybench.reproduction.training import cost_statement, plan_claim
    from policybench.running.runner import run_jobs

    claims = select(load_claims(args.claims), args.ids)
    failed = []
    if not args.no_train:
        jobs = [job for claim in claims for job in plan_claim(claim, args.claims)]
        print(cost_statement(claims, jobs, args.results), flush=True)
        failed = run_jobs(jobs, args.results, args.jobs)
    judgements = [judge(claim, local_runs(claim, args.results)) for claim in claims]
    print(verdict_table(judgements).to_string(index=False))
    return 1 if failed or any(j.verdict == "below" for j in judgements) else 0
