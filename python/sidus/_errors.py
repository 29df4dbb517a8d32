"""What Sidus raises."""


class Error(Exception):
    """The base of Sidus's own exceptions. The text names the Python line that is at fault."""

    __module__ = "sidus"


class NoWorkerError(Error):
    """None of a task's bodies has a worker. The runtime stays usable."""

    __module__ = "sidus"


class TaskError(Error):
    """A task failed, or was skipped because one of its inputs had failed.

    The text has the body's traceback on every rank. On the rank that ran the body, ``__cause__`` is the
    exception that it raised.
    """

    __module__ = "sidus"
    # The engine's record of the failure. In a slot, it stays out of pickles.
    __slots__ = ("_origin",)


class CancelledError(TaskError):
    """The task was skipped because the program cancelled it."""

    __module__ = "sidus"
