"""Keep a server from starting a GPU, since no process that is forked afterwards could use it.

The GPU is never hidden. Each child finds it and starts it, as a plain script would.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator

_ASK_WITHOUT_STARTING = "PYTORCH_NVML_BASED_CUDA_CHECK"
_SECONDS_TO_START = 60


@contextlib.contextmanager
def left_alone() -> Iterator[None]:
    """In this block, `torch.cuda.is_available()` gives its answer without starting CUDA."""
    before = os.environ.get(_ASK_WITHOUT_STARTING)
    os.environ[_ASK_WITHOUT_STARTING] = "1"
    try:
        yield
    finally:
        if before is None:
            del os.environ[_ASK_WITHOUT_STARTING]
        else:
            os.environ[_ASK_WITHOUT_STARTING] = before


def survive_a_fork() -> bool:
    """Whether a fork of this process could use every accelerator that a fresh process could."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.accelerator.is_available():
        return True
    if torch.cuda.is_initialized():
        return False
    # Any library may have started the driver without telling PyTorch, so only trying it can tell.
    if not (pid := os.fork()):
        status = 1
        try:
            signal.alarm(_SECONDS_TO_START)
            torch.empty(1, device=torch.accelerator.current_accelerator())
            status = 0
        finally:
            os._exit(status)
    return os.waitpid(pid, 0)[1] == 0
