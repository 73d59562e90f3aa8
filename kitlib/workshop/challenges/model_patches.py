"""The kit's own patch for a challenge: a copy that has it, and telling it from a learner's."""

import contextlib
from collections.abc import Sequence

from filelock import FileLock

from kitlib import patch, paths
from kitlib.errors import KitError
from kitlib.patch import Edit, WorkingCopy, installed


def copy_with(name: str, edits: Sequence[Edit]) -> WorkingCopy:
    """It is in the kit's cache, apart from the learner's own. KitError if the edits do not fit."""
    target = paths.writable_cache("patch", "models") / f"{name}-{paths.digest(installed.find())}"
    with FileLock(target.with_suffix(".lock")):
        copy = patch.new(target, exist_ok=True)
        if whose_patch(copy, edits) != "model":
            for file in copy.changed():
                copy.undo(file)
            copy.edit(*edits)
    return copy


def whose_patch(copy: WorkingCopy, model: Sequence[Edit]) -> str:
    """Gives "none" with no edit, "model" with exactly the model's edits, and else "yours"."""
    texts = {name: copy.texts(name) for name in copy.changed()}
    if not texts:
        return "none"
    if set(texts) != {edit.file for edit in model}:
        return "yours"
    wanted = {file: old or "" for file, (old, _) in texts.items()}
    with contextlib.suppress(KitError):  # the model does not fit this torch
        for edit in model:
            wanted[edit.file] = edit.applied_to(wanted[edit.file])
    return "model" if all(wanted[file] == new for file, (_, new) in texts.items()) else "yours"
