"""Let Inductor link against a torch that is installed under a path with a space.

2.13 leaves the folders unquoted in its link command, so every CPU compile fails there.
"""

import functools
import re
import shlex
from typing import Any

import torch


@functools.cache
def quote_link_paths() -> None:
    """Mend Inductor for the whole process. Where torch's path needs no quotes, do nothing."""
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
