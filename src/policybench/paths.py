"""Where the files that ship with the package lie, in a checkout or in an installed wheel."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# Found by position, not by import: with two checkouts on the path, an import can give the other's.
_ROOT = PACKAGE if (PACKAGE / "algorithms").is_dir() else PACKAGE.parents[1]
ALGORITHMS = _ROOT / "algorithms"
BENCHMARKS = _ROOT / "benchmarks"
