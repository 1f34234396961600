"""A benchmark and reproducibility suite for policy-gradient reinforcement learning."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from policybench.analysis.reading import load_results
    from policybench.experiments.environments import make_env
    from policybench.storage.policy_files import load_policy

__all__ = ["load_policy", "load_results", "make_env"]
_MODULES = {
    "load_results": "analysis.reading",
    "load_policy": "storage.policy_files",
    "make_env": "experiments.environments",
}


def __getattr__(name: str) -> Any:
    """Imported on first use, so that the command starts without pandas or PyTorch."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
