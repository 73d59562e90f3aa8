import os
import subprocess
import sys

KITLIB = [sys.executable, "-m", "kitlib"]


def kitlib(*args, cwd=None, **env):
    """Run the real command in a process of its own."""
    return subprocess.run(
        [*KITLIB, *map(str, args)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in env.items()},
        capture_output=True,
        text=True,
        timeout=900,
    )
