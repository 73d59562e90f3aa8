"""The errors that the kit raises on purpose."""


class KitError(RuntimeError):
    """A fault that the user can mend. The message names the cause, and needs no traceback."""


class Unavailable(KitError):
    """This machine lacks something: a compiler, Triton, a release, a private PyTorch hook."""
