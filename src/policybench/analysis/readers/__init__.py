"""One reader for each format that results come in.

A reader turns files into a list of `RunResult`. To read another library's logs, add a module with
a `read_logs` function like that of `cleanrl.py`, and call it from `_read_logs` in `sources.py`.
"""
