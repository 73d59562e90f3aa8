"""The children's side: a server that does the slow imports once, and forks a child for each job.

Where a fork is not safe, each job gets a fresh process that does those imports for itself.
"""

import enum
import faulthandler
import gc
import os
import pickle
import pkgutil
import signal
import socket
import sys
import sysconfig
import time
import traceback
from collections.abc import Sequence
from multiprocessing import reduction
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

from kitlib.errors import KitError, Unavailable, why_unavailable
from kitlib.process import accelerators, live_code
from kitlib.process.keeper import keep

_parent: Connection


class Answer(enum.Enum):
    """What a server says when it is asked for a child."""

    READY = enum.auto()
    STALE = enum.auto()  # a file that it has loaded was edited since, in a way it cannot take in
    HOLDS_AN_ACCELERATOR = enum.auto()


def send(item: object) -> None:
    """In a job, this is the same as yielding the item."""
    _tell("item", item)


def receive() -> Any:
    """In a job, wait for what the parent gives to `Child.send`."""
    return pickle.loads(_parent.recv_bytes())


def _tell(kind: str, content: object) -> None:
    # Connection.send would have torch move tensors into shared memory.
    _parent.send_bytes(pickle.dumps((kind, content)))


def serve() -> None:
    """Preload, and then fork a child for each request. `Python.command` gives the arguments."""
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, chain=True)
    requests, preload = _arguments()
    started = time.time()
    with accelerators.left_alone():
        _load(preload)
        may_fork = accelerators.survive_a_fork()
    sys.stdout.flush()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # keepers are then reaped by the system
    is_new = True
    while requests.recv():
        if not may_fork:
            requests.send(Answer.HOLDS_AN_ACCELERATOR)
        elif not is_new and not _take_in_edits_since(started):
            requests.send(Answer.STALE)
        else:
            requests.send(Answer.READY)
            _fork(requests)
        is_new = False


def work_alone() -> NoReturn:
    """Preload, and then do one job in this very process. The arguments are those of `serve`."""
    parent, preload = _arguments()
    _attach(parent, os.dup(2))
    _work(preload)


def _arguments() -> tuple[Connection, list[str]]:
    descriptor, *preload = sys.argv[1:]
    del sys.argv[1:]  # a case file may parse its arguments
    os.set_inheritable(int(descriptor), False)
    return Connection(int(descriptor)), preload


def _load(preload: Sequence[str]) -> None:
    gc.disable()  # collecting takes a fifth of the time of importing torch, and finds little
    for name in preload:
        loaded = pkgutil.resolve_name(name if ":" in name else f"{name}:")
        if ":" in name:
            loaded()
    gc.freeze()
    gc.enable()


def _take_in_edits_since(moment: float) -> bool:
    """False if a fork would run code that is no longer what its file says."""
    specs = (
        vars(each).get("__spec__") for each in sys.modules.values() if hasattr(each, "__dict__")
    )
    files = {spec.origin for spec in specs if spec and str(spec.origin).endswith(".py")}
    try:
        edited = [file for file in files if os.stat(file).st_ctime > moment]  # noqa: PTH116
        return all(live_code.take_in(file, Path(file).read_bytes()) for file in edited)
    except FileNotFoundError:
        return False


def _fork(requests: Connection) -> None:
    with socket.socket(fileno=os.dup(requests.fileno())) as carrier:
        descriptors = reduction.recvfds(carrier, 4)
    if not os.fork():
        control, messages, stdout, stderr = descriptors
        requests.close()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        os.set_inheritable(messages, False)
        _attach(Connection(messages), stderr)
        keep(Connection(control), _work)
    for each in descriptors:
        os.close(each)


def _attach(parent: Connection, stderr: int) -> None:
    global _parent
    _parent = parent
    # Not descriptor 2, which a job may mute: the stack of a crash or a hang must still be shown.
    faulthandler.enable(stderr)
    faulthandler.register(signal.SIGUSR1, stderr, chain=True)


def _work(preload: Sequence[str] = ()) -> NoReturn:
    status = 1
    try:
        folder, pickled_job = receive()  # first, since the parent waits until this is taken
        _load(preload)
        os.chdir(folder)
        _tell("begun", None)
        error = _run(pickled_job)
        sys.stdout.flush()
        _tell("end", error)
        status = 0
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    finally:
        os._exit(status)


def _run(pickled_job: bytes) -> KitError | None:
    """Send each item of the job. Return the error that the parent is to raise, if any."""
    try:
        job, args = pickle.loads(pickled_job)
        for item in job(*args) or ():
            send(item)
    except KitError as error:
        return error
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        if not all(_is_installed(frame.filename) for frame in frames):
            raise
        if reason := why_unavailable(error):
            return Unavailable(reason)
        last = frames[-1]
        return KitError(
            "The kit itself failed, which says nothing about PyTorch or your code: "
            f"{type(error).__name__}: {error} ({last.filename}, line {last.lineno})"
        )
    return None


def _is_installed(file: str) -> bool:
    """Whether this is code of the kit, of Python or of a library, which no user has edited."""
    path = Path(file)
    return (
        file.startswith("<frozen ")
        or path.is_relative_to(Path(__file__).parents[1])
        or path.is_relative_to(sysconfig.get_path("stdlib"))
        or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    )
