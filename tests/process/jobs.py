"""Jobs for the runner's tests. A child must be able to import them."""

import ctypes
import os
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import psutil

from kitlib import process
from kitlib.errors import KitError


def count(n):
    yield from range(n)


def echo():
    while True:
        process.send(process.receive() * 2)


def whereabouts():
    yield psutil.Process().parent().ppid(), os.getcwd(), os.environ.get("COLOUR")  # noqa: PTH109


def read_setting():
    yield sys.modules["setting"].VALUE


def fail(how):
    yield "began"
    if how == "hang":
        time.sleep(600)
    if how == "crash":
        ctypes.string_at(0)
    if how == "raise":
        raise ValueError("no such dim")
    if how == "refuse":
        raise KitError("Give a file.")
    if how == "exit":
        sys.exit(0)
    hoard = []
    while how in ("print", "hoard"):
        print("x" * 1000) if how == "print" else hoard.append(b"x" * 1_000_000)
        time.sleep(0.0001)


def leave_a_daemon():
    """It has a session of its own, and its parent is gone."""
    start = "import subprocess as s; print(s.Popen(['sleep', '600'], start_new_session=True, stdout=-3).pid)"  # noqa: E501
    yield int(subprocess.check_output([sys.executable, "-c", start]))
    time.sleep(600)


def yield_what_cannot_be_sent():
    yield threading.Lock()


def load_slowly():
    time.sleep(2)


def load_a_torch_with_a_gpu():
    """As with CUDA, only the process that started this GPU can use it."""
    gpu = os.environ["GPU"]
    users = [] if gpu == "untouched" else [os.getpid()]

    def empty(size, device):
        users.append(os.getpid())
        if users[0] != os.getpid():
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess.")

    sys.modules["torch"] = SimpleNamespace(
        accelerator=SimpleNamespace(is_available=lambda: True, current_accelerator=lambda: "cuda"),
        cuda=SimpleNamespace(is_initialized=lambda: gpu == "started"),
        empty=empty,
        loaded_in=os.getpid(),
    )


def use_the_gpu():
    torch = sys.modules["torch"]
    torch.empty(1, device="cuda")
    yield torch.loaded_in != os.getpid(), os.environ.get("PYTORCH_NVML_BASED_CUDA_CHECK")
