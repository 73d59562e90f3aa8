"""Confine this process on macOS, and all that it starts.

`sandbox_init` is the call that `sandbox-exec` makes before it runs its command.
"""

import ctypes
import json
from collections.abc import Iterable
from pathlib import Path

_PROFILE = """(version 1)
(deny default)
(allow process-fork process-exec sysctl-read file-read-metadata file-map-executable ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") {listable} {readable})
(allow file-read* file-write* (literal "/dev/null") (subpath "/dev/fd") {writable})
"""


def why_not() -> str | None:
    """What this system lacks, if it cannot confine."""
    return None if hasattr(ctypes.CDLL(None), "sandbox_init") else "it has no sandbox_init"


def profile(writable: Path, readable: Iterable[Path], listable: Iterable[Path]) -> str:
    def filters(kind: str, paths: Iterable[Path]) -> str:
        quoted = (json.dumps(str(path.resolve()), ensure_ascii=False) for path in paths)
        return " ".join(f"({kind} {path})" for path in quoted)

    return _PROFILE.format(
        writable=filters("subpath", [writable]),
        readable=filters("subpath", readable),
        listable=filters("literal", listable),
    )


def confine(writable: Path, readable: Iterable[Path], listable: Iterable[Path]) -> None:
    """There is no way back."""
    rules, reason = profile(writable, readable, listable).encode(), ctypes.c_char_p()
    if ctypes.CDLL(None).sandbox_init(rules, ctypes.c_uint64(0), ctypes.byref(reason)):
        raise OSError((reason.value or b"").decode())
