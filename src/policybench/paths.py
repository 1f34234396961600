"""The places of the package's own files, in a checkout or an installed wheel, and of its cache."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent
# A wheel has algorithms/ and benchmarks/ inside the package, and a checkout has them beside src/.
# They are not found by importing them, which could give those of another checkout on sys.path.
_ROOT = PACKAGE if (PACKAGE / "algorithms").is_dir() else PACKAGE.parents[1]
ALGORITHMS = _ROOT / "algorithms"
BENCHMARKS = _ROOT / "benchmarks"


def cache_folder() -> Path:
    return Path(os.environ.get("POLICYBENCH_CACHE") or platformdirs.user_cache_dir("policybench"))
