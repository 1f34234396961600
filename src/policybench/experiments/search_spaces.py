"""The values that `policybench tune` may try for an option."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from policybench.validation import Table


class Search(Table):
    """A list of `values`, or a range. If both ends are whole numbers, only such are tried."""

    values: Annotated[list[Any], Field(min_length=1)] | None = None
    low: int | float | None = None
    high: int | float | None = None
    log: bool = False

    @model_validator(mode="before")
    @classmethod
    def _plain_list(cls, given: Any) -> Any:
        return {"values": given} if isinstance(given, list) else given

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.values is None and (self.low is None or self.high is None or self.low > self.high):
            raise ValueError("needs a list of values, or low and high with low ≤ high")
        if self.log and not (self.low and self.low > 0):
            raise ValueError("a log range needs low > 0")
        return self

    @property
    def extremes(self) -> list[Any]:
        return self.values or [self.low, self.high]

    def suggest(self, trial: Any, name: str) -> Any:
        if self.values is not None:  # by position, since Optuna takes no lists as values
            return self.values[trial.suggest_categorical(name, range(len(self.values)))]
        whole = isinstance(self.low, int) and isinstance(self.high, int)
        suggest = trial.suggest_int if whole else trial.suggest_float
        return suggest(name, self.low, self.high, log=self.log)


def default_space(config: dict[str, Any]) -> dict[str, Search]:
    """Ranges for the options that matter most, for those that the algorithm has."""
    space: dict[str, Search] = {
        name: Search(low=config[name] / 10, high=config[name] * 10, log=True)
        for name in ("learning_rate", "critic_learning_rate", "tau")
        if name in config
    }
    if "tau" in space:
        space["tau"] = space["tau"].model_copy(update={"high": min(config["tau"] * 10, 1.0)})
    if "gamma" in config:
        space["gamma"] = Search(values=[0.9, 0.95, 0.98, 0.99, 0.995])
    if "gae_lambda" in config:
        space["gae_lambda"] = Search(low=0.8, high=1.0)
    return space
