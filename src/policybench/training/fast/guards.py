"""Watches the Python values that an update can read, which a recording would freeze."""

from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any

_SCALARS = (bool, int, float, str, type(None))
_CONTAINERS = (dict, list)


class Guard:
    """The variables of a function, and of the functions of its module that it calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._cells: list[CellType] = []
        self._globals: list[tuple[dict[str, Any], str]] = []
        self._add(function, seen=[])

    def _add(self, function: Any, seen: list[Any]) -> None:
        if not isinstance(function, FunctionType) or function in seen:
            return
        if seen and function.__globals__ is not seen[0].__globals__:
            return
        seen.append(function)
        for cell in function.__closure__ or ():
            self._cells.append(cell)
            self._add(_content(cell), seen)
        for name in _names(function.__code__):
            value = function.__globals__.get(name, self)
            if isinstance(value, _SCALARS + _CONTAINERS):
                self._globals.append((function.__globals__, name))
            self._add(value, seen)

    def read(self) -> list[Any]:
        """Their values now, with what any dictionary or list among them holds."""
        values = [*map(_content, self._cells), *(scope[name] for scope, name in self._globals)]
        for container in [value for value in values if isinstance(value, _CONTAINERS)]:
            values += container.values() if isinstance(container, dict) else container
        return values


def unchanged(before: list[Any], now: list[Any]) -> bool:
    return len(before) == len(now) and all(
        old is new or (type(old) is type(new) and type(old) in _SCALARS and old == new)
        for old, new in zip(before, now, strict=True)
    )


def _content(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


def _names(code: CodeType) -> list[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for part in inner for name in _names(part))]
