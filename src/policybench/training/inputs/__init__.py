"""Notes what a user's algorithm or task reads: modules, files, folders and environment variables.

A task's process imports this package, so nothing here may import PyTorch.

    journal.py       what was read and written
    watching.py      the hooks that fill a journal
    callers.py       tells whether a read was made for the user's code
    contents.py      digests of files, folders and variables as they are now
    mujoco_files.py  the files of a MuJoCo model, which are opened where no hook sees them
"""
