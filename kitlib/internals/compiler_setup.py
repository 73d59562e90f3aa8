"""What stock Inductor needs before it can build C++ on any machine.

Run on torch 2.11, 2.13 and 2.16.
"""

import contextlib
import functools
import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any

import torch
from torch.compiler import config

from kitlib import cxx, paths
from kitlib.errors import Unavailable


def prepare_compiler() -> None:
    """Call before any compile. It lasts for the process, and on most machines does nothing."""
    quote_link_paths()
    wrap_compiler_arguments()
    follow_temporary_folder()
    # The graph cache ignores this variable, and would serve code that cannot be built under it.
    if (forced := os.environ.get("ATEN_CPU_CAPABILITY", "")) not in config.cache_key_tag:
        config.cache_key_tag += forced


def follow_temporary_folder() -> None:
    """Inductor fixes its folder of headers on import, but a fork may since be in a sandbox."""
    codecache: Any = sys.modules.get("torch._inductor.codecache")
    if hasattr(codecache, "_HEADER_LOCK_DIR"):
        from torch._inductor.runtime.cache_dir_utils import default_cache_dir

        headers = Path(default_cache_dir(), "precompiled_headers")
        codecache._HEADER_DIR, codecache._HEADER_LOCK_DIR = str(headers), str(headers / "locks")


@functools.cache
def quote_link_paths() -> None:
    """2.13 leaves folders unquoted in its link command, and fails if torch's path has a space."""
    if not re.search(r"[\s'\"]", torch.__file__):
        return
    from torch._inductor.cpp_builder import CppBuilder

    stock = CppBuilder.__init__

    @functools.wraps(stock)
    def quoting(builder: Any, *args: Any, **kwargs: Any) -> None:
        stock(builder, *args, **kwargs)
        folders = builder._build_option.get_libraries_dirs()
        builder._libraries_dirs_args = "".join(f"-L{shlex.quote(folder)} " for folder in folders)

    CppBuilder.__init__ = quoting  # type: ignore[method-assign, assignment]


@functools.cache
def wrap_compiler_arguments() -> None:
    """Inductor takes all of CXX="ccache g++" for one program's name, so give it a script."""
    if len(os.environ.get("CXX", "").split()) < 2:
        return
    from torch._inductor import config as inductor_config

    with contextlib.suppress(Unavailable):  # Inductor will report that it has no compiler
        inductor_config.cpp.cxx = (None, str(_launcher(cxx.compiler_command())))


def _launcher(words: list[str]) -> Path:
    script = f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n'
    # Inductor tells gcc from clang by the program's name.
    family = "clang++" if "clang" in cxx.compiler_version() else "g++"
    name = f"{paths.digest(script)}-{family}"
    launcher = paths.home() / "compilers" / name
    if not launcher.exists():
        paths.write_whole(paths.writable_cache("compilers") / name, script.encode(), 0o755)
    return launcher
