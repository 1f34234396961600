"""A benchmark and reproducibility suite for policy-gradient reinforcement learning."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from policybench.analysis.sources import load_results
    from policybench.running.policy_files import load_policy

__all__ = ["load_policy", "load_results"]
_MODULES = {"load_results": "analysis.sources", "load_policy": "running.policy_files"}


def __getattr__(name: str) -> Any:
    """Imported on first use, so that the command starts without pandas or PyTorch."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
