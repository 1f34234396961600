"""Checks what a user wrote against a type, and says in one line what is wrong with it."""

from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from policybench.errors import UsageError, unknown

T = TypeVar("T")


def _not_a_switch(value: Any) -> Any:
    """Pydantic would otherwise read `true` as 1."""
    if isinstance(value, bool):
        raise ValueError("needs a number")
    return value


Count = Annotated[int, BeforeValidator(_not_a_switch), Field(ge=1)]


class Table(BaseModel):
    """A table of a TOML file. An unknown key is an error that names the nearest known one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if isinstance(table, dict):
            for key in table:
                if key not in cls.model_fields:
                    raise ValueError(str(unknown("key", key, cls.model_fields)))
        return table


def validate(kind: type[T], value: object, where: str) -> T:
    """The value, converted to this type. `where` names its origin, and starts any error message."""
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        first, *others = error.errors()
        if others and all(_is_of_a_union(each, value) for each in error.errors()):
            needs = (each["msg"].removeprefix("Input should be ") for each in error.errors())
            wanted = " or ".join(need.partition(", unable")[0] for need in needs)
            raise UsageError(f"{where}: input should be {wanted}, not {value!r}") from None
        place = _place(where, first["loc"])
        if first["type"] == "value_error":  # from one of our validators, in our own words
            raise UsageError(f"{place}: {first['ctx']['error']}") from None
        message = first["msg"][0].lower() + first["msg"][1:].replace("valid tuple", "list")
        given = "" if first["type"] == "missing" else f", not {first['input']!r}"
        raise UsageError(f"{place}: {message}{given}") from None


def _is_of_a_union(error: ErrorDetails, value: object) -> bool:
    """Whether it says why the whole value is not of one of several types that would do."""
    return error["input"] is value and error["msg"].startswith("Input should be ")


def _place(where: str, location: Iterable[int | str]) -> str:
    keys = ".".join(str(key) for key in location)
    return f"{where}: {keys}" if keys else where
