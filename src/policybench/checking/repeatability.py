"""The checks that compare two ways of making the same run."""

from functools import cached_property
from typing import Any

from policybench.checking import probes
from policybench.checking.audit import AuditedReplayer
from policybench.checking.results import Failed, Skipped
from policybench.checking.subject import Snapshot, Subject, outcome
from policybench.training.run import Run
from policybench.training.state import CannotRestore

SHORT_STEPS = 600
LONG_STEPS = 3000  # enough for state that changes only after hundreds of updates
# A value on the edge of a comparison can round either way, so a rare disagreement means nothing.
TOLERATED_SHARE = 0.01


class RepeatabilityChecks:
    def __init__(self, subject: Subject, discrete: bool) -> None:
        self._subject, self._discrete = subject, discrete
        self._snapshot = Snapshot(share=0.8)

    def determinism(self) -> None:
        if not self._repeats:
            cause = "an unseeded random stream, or the clock; draw from run.sampling or run.noise"
            raise Failed("two runs with one seed differ", cause)
        if outcome(self._wander(seed=1)).weights == outcome(self._short_run).weights:
            raise Failed("two seeds give the same policy", "the file sets a seed of its own")

    def evaluation(self) -> None:
        self._require_determinism()
        often = self._wander(eval_every=50, eval_episodes=2, eval_actions="sampled")
        if outcome(often) != outcome(self._short_run):
            cause = "acting changes the policy's state, or draws from a training stream"
            raise Failed("evaluating more often changes the training", cause)

    def resume(self) -> None:
        self._require_determinism()
        unbroken = outcome(self._long_run)
        if self._snapshot.refusal:
            raise Failed(f"no checkpoint can be written: {self._snapshot.refusal}")
        if not self._snapshot.taken:
            raise Skipped(f"no iteration ends in the last fifth of {LONG_STEPS} steps")
        try:
            resumed = outcome(self._wander(LONG_STEPS, keeper=self._snapshot, audited=True))
        except CannotRestore as error:
            raise Failed(f"a resumed run has to start again, because {error}") from None
        if resumed != unbroken:
            cause = "a state_dict leaves something out, or state is kept in a file or a library"
            raise Failed("a resumed run differs from an unbroken one", cause)

    def compiled(self) -> str | None:
        if not self._subject.compiled:
            raise Skipped("updates are not compiled")
        run = self._long_run
        for audit in run.replayers.values():
            assert isinstance(audit, AuditedReplayer)
            if audit.disagreements > TOLERATED_SHARE * audit.replays:
                raise Failed(
                    f"{audit.disagreements} of {audit.replays} replays of an update differ from a "
                    "plain call. Train with --no-compile, and please report this"
                )
        return " ".join(run.fallbacks) or None

    def _wander(self, steps: int = SHORT_STEPS, **options: Any) -> Run:
        task = probes.task_id(probes.Wander, self._discrete)
        return self._subject.train(task, steps, known_values=False, **options)

    @cached_property
    def _short_run(self) -> Run:
        return self._wander()

    @cached_property
    def _long_run(self) -> Run:
        return self._wander(LONG_STEPS, keeper=self._snapshot, audited=True)

    @cached_property
    def _repeats(self) -> bool:
        return outcome(self._short_run) == outcome(self._wander())

    def _require_determinism(self) -> None:
        if not self._repeats:
            raise Skipped("needs determinism")
