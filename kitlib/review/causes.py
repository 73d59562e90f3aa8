"""Tell a variant that still has the reported bug from one that fails for another reason."""

import logging
import re
from dataclasses import replace

from kitlib import catalog
from kitlib.internals.source.functions import HANDLER_FILES
from kitlib.programs.files.samples import OTHER_OPERATORS, Sample
from kitlib.review.changes import Changes
from kitlib.review.reported_bug import ReportedBug
from kitlib.review.runners import Installed
from kitlib.review.seen import Look, Seen

_MOST_CONTROLS = 4
_TRIVIAL = "import torch\nfn = lambda x: x + x\ninputs = lambda: [torch.ones(2)]\n"
_PRIVATE_OPERATOR = re.compile(r"\b(torch|aten)\._(?!foreach)\w+\(")
_OTHER_WORK = {"method", "member"}  # kinds of variant that call something the report does not

log = logging.getLogger("kitlib")


class Causes:
    def __init__(self, bug: ReportedBug, installed: Installed, changes: Changes) -> None:
        self._bug, self._installed, self._changes = bug, installed, changes
        # The variants that are right with just one other argument or dtype. Each shows a change
        # that takes the bug away.
        self.twins: list[Sample] = []
        self._right_in_mixed_dtypes: list[Sample] = []

    def note(self, sample: Sample, before: Seen) -> None:
        if before.is_right and _is_twin(sample):
            self.twins.append(sample)
        elif before.is_right and sample.kinds == ("mixed dtype",):
            self._right_in_mixed_dtypes.append(sample)

    def is_relative(self, sample: Sample, before: Seen, after: Seen) -> bool:
        """Whether the installed torch gets this variant wrong for the reported reason."""
        if not self._fails_alike(sample, before) or _may_be_ill_formed(sample):
            return False
        log.info("Asking whether a variant that still fails has the same cause")
        return (
            not self._is_wrong_earlier(sample)
            and self._goes_with_the_bug(sample)
            and self._runs_the_same_code(sample)
            and not self._hid_another_bug(sample, before, after)
        )

    def _fails_alike(self, sample: Sample, before: Seen) -> bool:
        reported = self._bug.symptom
        if not (reported and before.symptom and before.symptom.repeats(reported)):
            return False
        adds_edges = "edge" in sample.kinds and not self._bug.sample.has_a_nan
        if adds_edges and reported.kind in ("values", "mutation", "gradient"):
            return False  # what becomes of a NaN is a bug of its own
        return OTHER_OPERATORS.isdisjoint(sample.kinds)

    def _is_wrong_earlier(self, sample: Sample) -> bool:
        earlier = catalog.route_below(self._bug.first_wrong)
        return bool(earlier and self._installed.all([replace(sample, route=earlier)])[0].symptom)

    def _goes_with_the_bug(self, sample: Sample) -> bool:
        """The control: do the changes that set the report right set this variant right too?"""
        controls = self._controls(sample, self.twins)
        if not controls:  # with no evidence, only a variant that does the report's own work counts
            return _OTHER_WORK.isdisjoint(sample.kinds)
        still_wrong = [each for each in controls if each.symptom]
        return len(still_wrong) < len(controls) / 2

    def _hid_another_bug(self, sample: Sample, before: Seen, after: Seen) -> bool:
        """With the patch it fails in a new way. Does it without the patch, once the bug is gone?"""
        new = after.symptom
        if not (new and before.symptom) or new.repeats(before.symptom):
            return False
        controls = self._controls(sample, [*self.twins, *self._right_in_mixed_dtypes])
        return any(each.symptom and each.symptom.repeats(new) for each in controls)

    def _controls(self, sample: Sample, right: list[Sample]) -> list[Seen]:
        """How the sample fares with each of the changes that made these right variants."""
        changes = [each.changes[0] for each in right if each.changes[0] not in sample.changes]
        controls = self._installed.ask("vary_again", sample, changes)
        return self._installed.all(controls[:_MOST_CONTROLS])

    def _runs_the_same_code(self, sample: Sample) -> bool:
        """A changed function that the report runs too, or else all of the report's own handlers."""
        report = replace(self._bug.sample, changes=(), route=sample.route)
        # Each in a process of its own, since PyTorch runs some functions only once.
        ours, theirs, any_program = (
            self._installed.all([each], Look.MAP)[0].functions
            for each in (report, sample, Sample(_TRIVIAL, sample.route))
        )
        fixed = self._changes.functions & ours
        if not fixed or theirs & (fixed | self._changes.functions_nearby):
            return True
        files = HANDLER_FILES[self._bug.first_wrong]
        return {each for each in ours - any_program if each[0].startswith(files)} <= theirs


def _may_be_ill_formed(sample: Sample) -> bool:
    """A private operator trusts that its shapes fit. Eager reads whatever memory it then meets."""
    has_other_shapes = not {"rank", "size"}.isdisjoint(sample.kinds)
    return has_other_shapes and bool(_PRIVATE_OPERATOR.search(sample.source))


def _is_twin(sample: Sample) -> bool:
    if sample.kinds == ("dtype",):  # one float for another would be right only by luck
        return sample.changes[0].count("float") < 2
    return sample.kinds == ("argument",)
