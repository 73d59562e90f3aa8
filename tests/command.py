import contextlib
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

KITLIB = [sys.executable, "-m", "kitlib"]
# Permissions do not bind root, and a full disk cannot be faked, so these mount real ones.
READ_ONLY = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0"'
NEARLY_FULL = 'mount -t tmpfs -o size=8k tmpfs "$0"'
FULL = NEARLY_FULL + ' && head -c 8192 /dev/zero > "$0/filler"'


def kitlib(*args, cwd=None, under=(), **env):
    """Run the real command in a process of its own."""
    return subprocess.run(
        [*under, *KITLIB, *map(str, args)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in env.items()},
        capture_output=True,
        text=True,
        timeout=900,
    )


def started(*args, **env):
    """The real command as a terminal starts it, so that Ctrl-C can be sent to its group."""
    return subprocess.Popen(
        [*KITLIB, *args],
        env=os.environ | env,
        start_new_session=True,
        # A background job hands down an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        stderr=subprocess.PIPE,
        text=True,
    )


def mounted(folder, how):
    """The start of a command that sees `folder` mounted so. No other process does."""
    folder.mkdir(parents=True, exist_ok=True)
    start = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{how} && exec "$@"', folder]
    if subprocess.run(["env", *start, "true"], capture_output=True).returncode:
        pytest.skip("this machine does not let a process make mounts of its own")
    return start


def ends(pid):
    """Whether a process is gone within seconds. A signal takes a moment to act."""
    with contextlib.suppress(psutil.NoSuchProcess):
        deadline = time.monotonic() + 5
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
    return True
