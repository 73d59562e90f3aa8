"""The planted bug of notebook 00. It needs no C++ compiler, and one line fixes it."""

from pathlib import Path

import torch

from kitlib import paths, show
from kitlib.patch import Edit, Run
from kitlib.workshop import drills

_MISTAKE = Edit(
    "torch/_decomp/decompositions.py",
    "hardswish",
    "return ",
    "return self * torch.clamp(self + 3, min=0) / 6",
    "to the end, from",
)


def first_bug(folder: str | Path = "pytorch-first") -> drills.Hunt:
    """Make the working copy beside the notebook, or open it with its edits so far."""
    symptom = (paths.DATA / "symptoms" / "first_bug.py").read_text(encoding="utf-8")
    return drills.plant(folder, [_MISTAKE], symptom)


def draw_run(run: Run) -> show.Picture | Run:
    """The lists that the symptom printed, as a picture. A run that stopped early stays as it is."""
    printed = dict(line.partition(": ")[::2] for line in run.stdout.splitlines())
    if "compiled" not in printed:
        return run
    tensors = {
        name: torch.tensor([float(number) for number in printed[name].strip("[]").split(",")])
        for name in ("eager", "compiled")
    }
    return show.tensors(tensors, reference="eager")
