"""Where the package's own files lie, in a checkout or in an installed wheel, and its cache."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent
# Found by position, not by import: with two checkouts on the path, an import can give the other's.
_ROOT = PACKAGE if (PACKAGE / "algorithms").is_dir() else PACKAGE.parents[1]
ALGORITHMS = _ROOT / "algorithms"
BENCHMARKS = _ROOT / "benchmarks"


def cache_folder() -> Path:
    return Path(os.environ.get("POLICYBENCH_CACHE") or platformdirs.user_cache_dir("policybench"))
