"""Keep a student's shell and install lines from running.

They were written for another machine. In a sandbox an install would only wait for the network and
fail, which would end its cell. This is no confinement: code that sets out to get round it can.
"""

import inspect
import os
import re
import sys
import traceback
from pathlib import Path
from typing import Any

MAGICS = {"pip", "uv", "conda", "mamba", "micromamba", "sc", "sx", "system", "!"}
MAGICS |= {"script", "sh", "bash", "shell", "cmd", "perl", "ruby", "pypy"}
MAGICS |= {"python", "python2", "python3"}
_INSTALLER = re.compile(r"pip[\d.]*|uv|conda|(micro)?mamba|apt(-get)?|kitlib\.releases\.fetch")
_STARTS_A_PROCESS = {"os.system", "os.exec", "os.spawn", "os.posix_spawn", "subprocess.Popen"}
_GO_BETWEENS = {__name__, "os", "subprocess", "asyncio", "pty"}


class Refused(PermissionError):
    """Its message is the command."""


def forbid(folder: Path) -> None:
    """For the rest of this process, refuse installers, and any command from the student's code.

    `folder` holds the student's modules. PyTorch and the kit may still start their compilers.
    """

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event not in _STARTS_A_PROCESS:
            return
        command = next((arg for arg in args if isinstance(arg, list | tuple)), args[:1])
        words = [os.fsdecode(word) for word in command]
        if _is_called_by_student(folder) or any(
            _INSTALLER.fullmatch(Path(w).name) for w in words[:4]
        ):
            raise Refused(" ".join(words))

    sys.modules["pip"] = None  # type: ignore[assignment]
    sys.addaudithook(audit)


def _is_called_by_student(folder: Path) -> bool:
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        module = str(frame.f_globals.get("__name__"))
        if _GO_BETWEENS.isdisjoint([module, module.partition(".")[0]]):
            return module == "__main__" or Path(frame.f_code.co_filename).is_relative_to(folder)
    return False
