"""Where in the user's code an operator was called."""

import linecache
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

import torch

from kitlib import paths
from kitlib.programs.calls import Call

_THE_KITS = tuple(f"kitlib.{folder.name}" for folder in paths.CHECKING_CODE)


@dataclass(frozen=True)
class Origin:
    file: str = ""
    line: int = 0
    module: str = ""  # the submodule, as `named_modules` calls it

    def __str__(self) -> str:
        """Such as "model.py:41, in layers.2". It is one line, and holds no folder."""
        # A notebook's cell is compiled under a name that changes with every kernel.
        is_cell = "ipykernel_" in self.file or self.file.startswith("<ipython-input")
        place = (
            f"line {self.line} of its cell" if is_cell else f"{Path(self.file).name}:{self.line}"
        )
        parts = [place] if self.file else []
        if self.module:
            parts.append(f"in {self.module}")
        return " ".join(", ".join(parts).split())

    @property
    def quoted(self) -> str:
        text = linecache.getline(self.file, self.line).strip()
        return f"{self}: {text}" if text else str(self)


def submodules(call: Call) -> Iterator[tuple[str, torch.nn.Module]]:
    owners = {**call.owners(), **{f"args[{i}]": arg for i, arg in enumerate(call.args)}}
    for owner, root in (owners | call.kwargs).items():
        if isinstance(root, torch.nn.Module):
            yield from root.named_modules(prefix="" if owner in ("model", "self") else owner)


def of_caller(module_names: dict[int, str], outermost: FrameType) -> Origin:
    """The innermost line that is not PyTorch's, and the innermost submodule that is running."""
    file, line, module = "", 0, None
    frame: FrameType | None = sys._getframe()
    while frame and frame is not outermost and not (file and module is not None):
        name = str(frame.f_globals.get("__name__"))
        package = name.partition(".")[0]
        is_plumbing = package in ("torch", "contextlib") or name.startswith(_THE_KITS)
        if not file and not is_plumbing:
            file, line = frame.f_code.co_filename, frame.f_lineno
        if module is None and frame.f_code.co_varnames[:1] == ("self",):
            module = module_names.get(id(frame.f_locals.get("self")))
        frame = frame.f_back
    return Origin(file, line, module or "")
