"""Every pass, in the order in which it runs, with the fault that it is there for.

A pass's witness, `data/witnesses/NAME.py`, is a case file that stock PyTorch gets wrong.
`kitlib passes --unneeded` runs them all on the installed release. Once a release gets a witness
right, and the tests pass there without the pass, give that release as `fixed_in`. Once the oldest
supported release has the fix, delete the pass and its witness.
"""

from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from enum import Flag, auto
from pathlib import Path
from typing import Any, NamedTuple

import torch

from kitlib.errors import KitError
from kitlib.passes.common.bytes_to_mask import bytes_to_mask
from kitlib.passes.common.first_rejection import first_rejection
from kitlib.passes.common.fit_clamp_bounds import fit_clamp_bounds
from kitlib.passes.common.promote_first import promote_first
from kitlib.passes.common.widen_reductions import widen_reductions
from kitlib.passes.inductor.stage1_dynamo.follow_float_arguments import follow_float_arguments
from kitlib.passes.inductor.stage1_dynamo.keep_layout import keep_layout
from kitlib.passes.inductor.stage2_joint.keep_returned_copies import keep_returned_copies
from kitlib.passes.inductor.stage3_before_patterns.check_before_loop import check_before_loop
from kitlib.passes.inductor.stage3_before_patterns.copy_byte_views import copy_byte_views
from kitlib.passes.inductor.stage3_before_patterns.fill_with_where import fill_with_where
from kitlib.passes.inductor.stage3_before_patterns.keep_split_cat import keep_split_cat
from kitlib.passes.inductor.stage3_before_patterns.reject_negative_index import (
    reject_negative_index,
)
from kitlib.passes.inductor.stage3_before_patterns.widen_elementwise import widen_elementwise
from kitlib.passes.inductor.stage4_after_patterns.keep_negative_zero import keep_negative_zero
from kitlib.passes.inductor.stage4_after_patterns.keep_results_apart import keep_results_apart
from kitlib.passes.inductor.stage4_after_patterns.read_before_write import read_before_write
from kitlib.passes.inductor.stage4_after_patterns.separate_cat_operands import separate_cat_operands
from kitlib.passes.inductor.stage5_scheduler.broadcast_atomic_index import broadcast_atomic_index
from kitlib.passes.inductor.stage5_scheduler.keep_write_order import keep_write_order
from kitlib.passes.inductor.stage5_scheduler.raise_after_loop import raise_after_loop
from kitlib.passes.onnx.add_in_batches import add_in_batches
from kitlib.passes.onnx.allow_empty_selection import allow_empty_selection
from kitlib.passes.onnx.lower_bool_index import lower_bool_index
from kitlib.passes.onnx.lower_clamp import lower_clamp
from kitlib.passes.onnx.lower_index_add import lower_index_add
from kitlib.passes.onnx.lower_int_index import lower_int_index
from kitlib.passes.onnx.mask_reads import MaskReads
from kitlib.passes.onnx.multiply_exactly import multiply_exactly
from kitlib.passes.onnx.refuse_negative_index import refuse_negative_index
from kitlib.passes.onnx.size_to_tensor import size_to_tensor
from kitlib.passes.onnx.torchscript_only.keep_integers_exact import keep_integers_exact
from kitlib.passes.onnx.torchscript_only.lower_view_writes import lower_view_writes
from kitlib.passes.onnx.torchscript_only.spell_out_index_put import spell_out_index_put
from kitlib.passes.onnx.torchscript_only.wrap_read_indices import wrap_read_indices
from kitlib.passes.onnx.widen_for_runtime import widen_for_runtime
from kitlib.passes.onnx.widen_index import widen_index
from kitlib.paths import DATA


class Stage(Flag):
    """Where a pass runs. One in common/ has a stage of the backend and one of the exporter."""

    CAPTURE = auto()  # while the exporter captures a model
    CHECK = auto()  # on either's first graph, which it does not change
    DYNAMO = auto()  # this and the next four are the backend's: see the folders of inductor/
    JOINT = auto()
    BEFORE_PATTERNS = auto()
    AFTER_PATTERNS = auto()
    SCHEDULER = auto()
    ONNX = auto()  # for both exporters
    ONNX_DYNAMO = auto()
    ONNX_TORCHSCRIPT = auto()
    ONNX_MODEL = auto()  # on the finished ONNX graph


_COMPILE = (
    Stage.DYNAMO | Stage.JOINT | Stage.BEFORE_PATTERNS | Stage.AFTER_PATTERNS | Stage.SCHEDULER
)
_EXPORT = Stage.CAPTURE | Stage.ONNX | Stage.ONNX_MODEL
_ROUTES = {
    "inductor": Stage.CHECK | _COMPILE,
    "onnx-torchscript": Stage.CHECK | _EXPORT | Stage.ONNX_TORCHSCRIPT,
    "onnx-dynamo": Stage.CHECK | _EXPORT | Stage.ONNX_DYNAMO,
}


class Entry(NamedTuple):
    run: Callable[..., Any]
    stage: Stage
    family: str  # the name of a bug in the catalog
    report: int | str | None = None  # an issue or pull request, of pytorch/pytorch if a number
    fixed_in: str | None = None  # the first release that was found not to need it
    only_with: str = ""  # what the fault needs that `kitlib.check` does not give it

    @property
    def name(self) -> str:
        return self.run.__name__

    @property
    def witness(self) -> Path:
        return DATA / "witnesses" / f"{self.name}.py"

    @property
    def is_needed(self) -> bool:
        """Whether it runs on the installed release. One that was not measured is like the last."""
        return self.fixed_in is None or torch.__version__ < self.fixed_in

    @property
    def evidence(self) -> str:
        """The releases that need it, and its report or else its witness."""
        releases = f"before {self.fixed_in}" if self.fixed_in else "on every release"
        report = f"pytorch/pytorch#{self.report}" if isinstance(self.report, int) else self.report
        return f"Needed {releases}: {report or self.witness.relative_to(DATA.parent)}."

    @property
    def routes(self) -> list[str]:
        """The routes of `kitlib.check` that it is for."""
        return [route for route, stages in _ROUTES.items() if self.stage & stages]

    @property
    def runs_in(self) -> str:
        """Which of the two runs it: "compile", "export" or "both"."""
        if "inductor" not in self.routes:
            return "export"
        return "both" if len(self.routes) > 1 else "compile"

    @property
    def summary(self) -> str:
        return (self.run.__doc__ or "").removesuffix(" Returns `nodes`.")


PASSES = (
    Entry(MaskReads, Stage.CAPTURE, "onnx_bool_index"),
    Entry(first_rejection, Stage.CHECK, "clamp_structured", 195674),
    Entry(promote_first, Stage.DYNAMO | Stage.ONNX, "split_cat", 152606),
    Entry(keep_layout, Stage.DYNAMO, "split_cat"),
    Entry(fit_clamp_bounds, Stage.DYNAMO | Stage.ONNX, "clamp_structured", 198071),
    Entry(lower_clamp, Stage.ONNX, "clamp_structured"),
    Entry(follow_float_arguments, Stage.DYNAMO, "clamp_structured", 194976, "2.16"),
    Entry(keep_returned_copies, Stage.JOINT, "split_cat", fixed_in="2.16"),
    Entry(keep_split_cat, Stage.BEFORE_PATTERNS, "split_cat", 99686),
    Entry(bytes_to_mask, Stage.BEFORE_PATTERNS | Stage.ONNX, "mask_load"),
    Entry(copy_byte_views, Stage.BEFORE_PATTERNS, "mask_load"),
    Entry(widen_reductions, Stage.BEFORE_PATTERNS | Stage.ONNX, "mask_load", 191499),
    Entry(widen_elementwise, Stage.BEFORE_PATTERNS, "mask_load", 187018),
    Entry(fill_with_where, Stage.BEFORE_PATTERNS, "index_put_int32", fixed_in="2.16"),
    Entry(reject_negative_index, Stage.BEFORE_PATTERNS, "index_put_int32", 185885),
    Entry(check_before_loop, Stage.BEFORE_PATTERNS, "index_put_int32"),
    Entry(keep_results_apart, Stage.AFTER_PATTERNS, "index_put_int32"),
    Entry(read_before_write, Stage.AFTER_PATTERNS, "index_put_int32", 197582),
    Entry(separate_cat_operands, Stage.AFTER_PATTERNS, "split_cat", 177821),
    Entry(keep_negative_zero, Stage.AFTER_PATTERNS, "clamp_structured"),
    Entry(keep_write_order, Stage.SCHEDULER, "index_put_int32", 198270, "2.16"),
    Entry(raise_after_loop, Stage.SCHEDULER, "index_put_int32", 195402),
    Entry(broadcast_atomic_index, Stage.SCHEDULER, "index_put_int32", 185325, "2.16"),
    Entry(widen_index, Stage.ONNX, "index_put_int32", 59254),
    Entry(refuse_negative_index, Stage.ONNX, "index_put_int32"),
    Entry(allow_empty_selection, Stage.ONNX, "onnx_bool_index"),
    Entry(multiply_exactly, Stage.ONNX, "mask_load"),
    Entry(lower_bool_index, Stage.ONNX, "onnx_bool_index", 34054),
    Entry(lower_index_add, Stage.ONNX, "index_put_int32", 111159),
    Entry(lower_int_index, Stage.ONNX, "index_put_int32", 111159),
    Entry(widen_for_runtime, Stage.ONNX, "onnx_bool_index"),
    Entry(size_to_tensor, Stage.ONNX_DYNAMO, "index_put_int32"),
    Entry(lower_view_writes, Stage.ONNX_TORCHSCRIPT, "onnx_bool_index", 45584),
    Entry(spell_out_index_put, Stage.ONNX_TORCHSCRIPT, "index_put_int32"),
    Entry(wrap_read_indices, Stage.ONNX_TORCHSCRIPT, "index_put_int32"),
    Entry(
        keep_integers_exact, Stage.ONNX_TORCHSCRIPT, "clamp_structured", only_with="an old opset"
    ),
    Entry(
        add_in_batches,
        Stage.ONNX_MODEL,
        "index_put_int32",
        "microsoft/onnxruntime#23396",
        only_with="a race between ONNX Runtime's threads",
    ),
)


def at(stages: Stage, skipped: Collection[str] = ()) -> tuple[Callable[..., Any], ...]:
    """The passes of these stages that the installed release needs, but for those `skipped`."""
    wanted = (each for each in PASSES if each.stage & stages and each.name not in skipped)
    return tuple(each.run for each in wanted if each.is_needed)


def pass_names(given: str | Iterable[str]) -> frozenset[str]:
    """The value of `skip_passes` as a set. A name that no pass has is an error."""
    names = frozenset([given] if isinstance(given, str) else given)
    known = [each.name for each in PASSES]
    for name in names.difference(known):
        message = f"There is no pass {name!r}."
        if close := get_close_matches(str(name), known, 1):
            message += f" Did you mean {close[0]!r}?"
        raise KitError(f"{message} `kitlib passes` lists them.")
    return names
