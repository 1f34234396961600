"""A comparison as terminal text, JSON, Markdown and a page."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from policybench.regression.checkouts.speed import Speed
from policybench.regression.curves import PANELS, draw_curves
from policybench.regression.effects import Effect
from policybench.regression.verdicts import Comparison, Judgement, Verdict
from policybench.reporting.escaping import for_markdown
from policybench.reporting.formats import as_markdown
from policybench.reporting.page import Page


def present(comparison: Comparison, out: Path, as_json: bool, speeds: Sequence[Speed] = ()) -> None:
    """Writes the page, summary.md and verdict.json, and prints the text or the JSON."""
    table = _table(comparison)
    remarks = [*_reasons(comparison), *map(_speed, speeds), *comparison.notes]
    headline, record = _headline(comparison, speeds), _json(comparison, speeds)
    caption = (
        "Change: of the mean return, as a share of the baseline's gain over a random policy "
        f"(else in return), with a 90% interval. The margin is {comparison.margin * 100:g}%."
    )
    page = Page(headline)
    if len(table):
        page.table(table, caption)
    page.bullets(remarks)
    drawn = [each for each in comparison.judgements if each.cell]
    for number, start in enumerate(range(0, len(drawn), PANELS), 1):
        legend = "Thin lines are single runs; thick lines are their means."
        page.figure(draw_curves(drawn[start : start + PANELS]), f"curves-{number}", legend)
    bullets = "".join(f"- {for_markdown(remark)}\n" for remark in remarks)
    markdown = f"{as_markdown(table)}\n{caption}\n\n" if len(table) else ""
    page.attach("summary.md", f"## {for_markdown(headline)}\n\n{markdown}{bullets}")
    page.attach("verdict.json", record + "\n")
    index = page.write(out)
    text = f"{table.to_string(index=False)}\n{caption}\n\n" if len(table) else ""
    print(record if as_json else text + "\n".join([*remarks, f"Report: {index}", headline]))


def _headline(comparison: Comparison, speeds: Sequence[Speed]) -> str:
    counts = Counter(each.verdict for each in comparison.judgements)
    tally = ", ".join(f"{counts[name]} {name}" for name in reversed(Verdict) if counts[name])
    headline = f"Verdict: {comparison.verdict} (cells: {tally})"
    if needed := _seeds_needed(comparison):
        headline += f"; about {needed} seeds a side would probably settle it"
    if slower := [speed.algorithm for speed in speeds if speed.slowdown]:
        headline += f"; slowdown in {', '.join(slower)}"
    return headline


def _seeds_needed(comparison: Comparison) -> int | None:
    """None unless more seeds are all that is lacking."""
    needed = [
        each.seeds_needed or 0
        for each in comparison.judgements
        if each.verdict == Verdict.INCONCLUSIVE
    ]
    return max(needed) if comparison.verdict == Verdict.INCONCLUSIVE and all(needed) else None


def _table(comparison: Comparison) -> pd.DataFrame:
    rows = []
    for each in comparison.judgements:
        if each.verdict == Verdict.IDENTICAL and not each.cell:
            continue
        seeds = " v ".join(map(str, _seeds(each)))
        numbers = [
            [effect.measure, f"{effect.baseline:.5g}", f"{effect.candidate:.5g}", _change(effect)]
            for effect in each.effects
        ]
        first, *rest = numbers or [["-"] * 4]
        rows += [[*each.key, each.verdict.value, seeds, *first], *([""] * 4 + row for row in rest)]
    header = ["algorithm", "task", "verdict", "seeds", "measure", "baseline", "candidate", "change"]
    return pd.DataFrame(rows, columns=header)


def _change(effect: Effect) -> str:
    value, form = (effect.share, "+.1%") if effect.share else (effect.change, "+.4g")
    interval = "" if value.low is None else f" [{value.low:{form}}, {value.high:{form}}]"
    return f"{value.estimate:{form}}{interval}"


def _seeds(judgement: Judgement) -> list[int]:
    sides = [judgement.cell.baseline, judgement.cell.candidate] if judgement.cell else []
    return [len(side.curves) + side.failed for side in sides] or [0, 0]


def _reasons(comparison: Comparison) -> list[str]:
    return [
        f"{each.key[0]} on {each.key[1]}: {each.reason}."
        for each in comparison.judgements
        if each.verdict.exit_code
    ]


def _speed(speed: Speed) -> str:
    flag = "SLOWDOWN" if speed.slowdown else "not flagged"
    return (
        f"{speed.algorithm} on {speed.task} took {speed.ratio:.2f} times as long as the base "
        f"(timed pairs: {speed.pairs}): {flag}."
    )


def _json(comparison: Comparison, speeds: Sequence[Speed]) -> str:
    record = {
        "format": 1,
        "verdict": comparison.verdict,
        "margin": comparison.margin,
        "seeds_needed": _seeds_needed(comparison),
        "cells": [_cell_record(each) for each in comparison.judgements],
        "slowdown": any(speed.slowdown for speed in speeds) if speeds else None,
        "speeds": [asdict(speed) for speed in speeds],
        "notes": comparison.notes,
    }
    return json.dumps(record, indent=1, allow_nan=False)


def _cell_record(judgement: Judgement) -> dict[str, Any]:
    return {
        "algorithm": judgement.key[0],
        "task": judgement.key[1],
        "verdict": judgement.verdict,
        "reason": judgement.reason,
        "seeds": dict(zip(("baseline", "candidate"), _seeds(judgement), strict=True)),
        "seeds_needed": judgement.seeds_needed,
        "random": judgement.cell.random if judgement.cell else None,
        "effects": [asdict(effect) for effect in judgement.effects],
    }
