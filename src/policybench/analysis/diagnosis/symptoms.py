"""The signs of trouble that are looked for in each run. docs/diagnosis.md gives the reasons."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from policybench.analysis.diagnosis.logs import LoggedSeries, RunLog
from policybench.analysis.diagnosis.progress import (
    best_recent_score,
    episode_trend,
    has_not_learned,
)
from policybench.analysis.metrics import TaskScale
from policybench.analysis.results import STEP
from policybench.experiments.jobs import RETURN
from policybench.storage.records import RunRecord, Status

RECENT_SHARE = 0.1  # of the logged rows, whose mean is taken as a metric's present value
COLLAPSED_SHARE = 0.05  # of the entropy of a uniform choice
COLLAPSED_NATS = -2.5  # for each dimension; a Gaussian has this with a standard deviation of 0.02
NATS_BELOW_TARGET = 1.5  # for each dimension, where the algorithm aims at an entropy

Q_NAMES = re.compile(r"qf?[0-9]*(_(mean|values?))?")
Q_EXCESS = 5  # times the largest value that the rewards could explain
USUAL_GAMMA = 0.99

SHORTFALL_OF_RANDOM = 0.25  # as a share of the size of the random score
SHORTFALL_OF_RANGE = 0.01  # as a share of the distance between the anchors
CLEAR_FALL = 3  # in standard errors

LARGE_INPUTS, HUGE_INPUTS = 100, 1000


class Symptom(NamedTuple):
    name: str
    # Returns the evidence as a phrase, or None if the run does not show the symptom.
    look_for: Callable[[RunLog, TaskScale], str | None]
    remedy: str


def _collapsed_entropy(log: RunLog, scale: TaskScale) -> str | None:
    limit = _lowest_healthy_entropy(log.record)
    if "entropy" not in log.metrics or limit is None:
        return None
    entropy = _present_value(log.metrics["entropy"])
    # A policy that has solved its task has every reason to be sure of its actions.
    if entropy >= limit or not has_not_learned(log, scale):
        return None
    return (
        f"the entropy is {entropy:z.3g} nats, under the limit of {limit:.3g}, although the policy "
        "has learned little"
    )


def _lowest_healthy_entropy(record: RunRecord) -> float | None:
    if record.action_sizes:
        return COLLAPSED_SHARE * sum(map(math.log, record.action_sizes))
    if not record.action_size:
        return None  # an older record does not describe the actions
    target = _option(record, "target_entropy", default=0)
    return min(COLLAPSED_NATS, target - NATS_BELOW_TARGET) * record.action_size


def _exploding_q(log: RunLog, _scale: TaskScale) -> str | None:
    for name in filter(Q_NAMES.fullmatch, log.metrics):
        steps, values = log.metrics[name]
        peak, plausible = np.argmax(np.abs(values)), _largest_plausible_q(log)
        if abs(values[peak]) > Q_EXCESS * plausible:
            return (
                f"{name} reached {values[peak]:.3g} at step {steps[peak]:,.0f}, while the rewards "
                f"seen explain a size of at most about {plausible:.3g}"
            )
    return None


def _largest_plausible_q(log: RunLog) -> float:
    """A generous bound on the size of a discounted return, from the episodes that the run saw."""
    record, episodes = log.record, log.episodes
    gamma, time_limit = _option(record, "gamma", USUAL_GAMMA), record.time_limit or 1
    horizon = 1 / (1 - gamma) if gamma < 1 else time_limit
    evaluations = np.abs(log.run.values_of(RETURN))
    # A reward counts as at least 1, the size to which a normaliser of rewards would bring it.
    actions = episodes.lengths / (record.environment.action_repeat if record.environment else 1)
    rewards = [1, *np.abs(episodes.returns) / actions, *evaluations / time_limit]
    largest = max([max(rewards) * horizon, *np.abs(episodes.returns), *evaluations])
    reward_scale = max(1, _option(record, "reward_scale", default=1))
    return float(largest * reward_scale + _entropy_bonus(log) * horizon)


def _entropy_bonus(log: RunLog) -> float:
    """What a soft critic adds to each reward. It is taken at the start, before any divergence."""
    if "entropy" not in log.metrics:
        return 0
    temperature = _option(log.record, "temperature", default=0)
    if "temperature" in log.metrics:
        temperature = log.metrics["temperature"].values[0]
    return float(abs(temperature * log.metrics["entropy"].values[0]))


def _score_below_random(log: RunLog, scale: TaskScale) -> str | None:
    record, anchor = log.record, scale.anchor
    last_scored_step = log.run.curve[:, STEP].max(initial=0)
    if log.run.status != Status.FAILED and last_scored_step < record.steps / 2:
        return None  # many healthy runs dip before they rise
    if anchor is None:
        return _worse_than_first_episodes(log)
    score = best_recent_score(log, scale)
    tolerance = max(
        SHORTFALL_OF_RANDOM * abs(anchor.random),
        SHORTFALL_OF_RANGE * abs(anchor.reference - anchor.random),
    )
    if score is None or scale.metric.sign * (anchor.random - score) <= tolerance:
        return None
    return (
        f"the best {scale.metric} of the last evaluations is {score:.4g}, and random actions "
        f"give {anchor.random:.4g}"
    )


def _worse_than_first_episodes(log: RunLog) -> str | None:
    """Without an anchor, the first training episodes stand in for those of a random policy."""
    if (trend := episode_trend(log)) is None:
        return None
    tolerance = max(SHORTFALL_OF_RANDOM * abs(trend.first), CLEAR_FALL * trend.error)
    if trend.first - trend.latest <= tolerance:
        return None
    return (
        f"the latest training episodes return {trend.latest:.4g}, and the first, nearly random "
        f"ones returned {trend.first:.4g}"
    )


def _huge_observations(log: RunLog, _scale: TaskScale) -> str | None:
    size = log.record.observation_scale
    if size is None or size <= LARGE_INPUTS or _normaliser_is_untrained(log.record):
        return None
    if size <= HUGE_INPUTS and ((trend := episode_trend(log)) is None or trend.has_risen):
        return None
    return f"an input of the network has a root mean square of {size:,.0f}, where about 1 is best"


def _normaliser_is_untrained(record: RunRecord) -> bool:
    """Whether the scale was measured at step 0, when a normaliser has no statistics yet."""
    wrappers = record.environment.wrappers if record.environment else ()
    has_wrapper = any("Normalize" in wrapper.name for wrapper in wrappers)
    has_normaliser = has_wrapper or bool(record.config.get("normalize_observations"))
    # The record's own list is used, since evaluations.csv may be ahead of the record.
    evaluations = len(record.timing.evaluations) if record.timing else 0
    return has_normaliser and evaluations <= 1 and record.status != Status.COMPLETE


def _present_value(series: LoggedSeries) -> float:
    rows = math.ceil(RECENT_SHARE * len(series.values))
    return float(series.values[-rows:].mean())


def _option(record: RunRecord, name: str, default: float) -> float:
    """A user's algorithm may lack the option, or use its name for something other than a number."""
    value = record.config.get(name)
    return value if isinstance(value, int | float) else default


SYMPTOMS = (
    Symptom(
        "collapsed entropy",
        _collapsed_entropy,
        "The policy has stopped exploring. Lower the learning rate, or raise the entropy bonus "
        "(entropy_weight, target_entropy or temperature).",
    ),
    Symptom(
        "exploding Q",
        _exploding_q,
        "The critic is feeding on its own errors. Lower the learning rate, tau or gamma, or use "
        "two critics, as td3 and sac do.",
    ),
    Symptom(
        "score worse than random",
        _score_below_random,
        "Check the signs of the loss and of the reward (`policybench check` tests an algorithm's "
        "file), and try a lower learning rate.",
    ),
    Symptom(
        "huge observations",
        _huge_observations,
        "Such inputs saturate the network. Set normalize_observations = true, or rescale them "
        "with a wrapper.",
    ),
)
