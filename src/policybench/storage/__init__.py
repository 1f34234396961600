"""The files that policybench keeps: run folders, records, checkpoints, policies and baselines."""
