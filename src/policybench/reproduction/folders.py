"""The folders that `reproduce` uses unless it is given others."""

from pathlib import Path

LOCAL_RUNS = Path("results/runs/reproduce")
LOCAL_REPORT = Path("reports/local/reproduce")
# These two are committed to the repository.
SAVED_TABLES = Path("results/reproduce")
SAVED_REPORT = Path("reports/reproduce")
