"""The two ways in which an algorithm's state can fail to carry over to a resumed run."""


class CannotSave(Exception):
    """The state holds something that a checkpoint cannot. The message names it and the remedy."""


class CannotRestore(Exception):
    """The saved state does not lead back to where the run was, so the run has to start again."""
