"""The errors that the kit raises on purpose."""

from collections.abc import Iterator


class KitError(RuntimeError):
    """A fault that the user can mend. The message names the cause, and needs no traceback."""


class Unavailable(KitError):
    """This machine lacks something: a compiler, Triton, a release, a private PyTorch hook."""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An exception and each one behind it, since compilers wrap the errors that they meet."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def why_unavailable(error: BaseException | None) -> str | None:
    """What this machine lacks, if that is all that `error` comes down to."""
    for cause in causes(error):
        if isinstance(cause, Unavailable):
            return str(cause)
        if isinstance(cause, ModuleNotFoundError) and (cause.name or "").split(".")[0] == "triton":
            return "This needs Triton, which is for Linux only: pip install triton"
        if type(cause).__name__ == "InvalidCxxCompiler":
            return "torch.compile found no C++ compiler. Install g++ or clang++, or set CXX."
    return None
