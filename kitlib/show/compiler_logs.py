"""What `torch._logging.set_logs` prints, without the parts that differ from run to run."""

import contextlib
import io
import re
from collections.abc import Iterator

from kitlib.formatting import without_prefixes
from kitlib.internals.caches import logging_compiles
from kitlib.show.text import source

_GRAPH = re.compile(r"^ *def forward\(.*?^ *return .*?$", re.MULTILINE | re.DOTALL)
_KERNEL = re.compile(r'^extern "C".*?^}', re.MULTILINE | re.DOTALL)
_CLUTTER = re.compile(
    r"^ *(#.*)?\n"  # comments give paths
    r"|; +\w+( = \w+)* = None$"  # values are freed after their last use
    r'|(?<=\])(\[[^"]*\])?cpu(?=")',  # strides and the device
    re.MULTILINE,
)
# Suffixes and pragmas also differ from one platform or compiler to the next.
_CPP_CLUTTER = re.compile(
    r"(?<=\d)LL?\b|^ *#pragma.*\n|^.*integer_div_error.*\n|static_cast<int64_t>", re.MULTILINE
)


@contextlib.contextmanager
def logs() -> Iterator[None]:
    """Show the graphs and C++ kernels that PyTorch logs in the block, then switch the logs off.

    Call `set_logs` inside the block. Compiled code is not taken from a cache, which logs nothing.
    """
    from IPython.display import display

    captured = io.StringIO()
    with contextlib.redirect_stderr(captured), logging_compiles():
        yield
    text = without_prefixes(captured.getvalue())
    listings = [source(_CLUTTER.sub("", graph)) for graph in _GRAPH.findall(text)]
    listings += [source(_CPP_CLUTTER.sub("", kernel), "cpp") for kernel in _KERNEL.findall(text)]
    display(*listings or [source(text or "Nothing was logged.", "text")])
