"""Have a student's diff reviewed in a sandbox. The review runs the code in the diff."""

from collections.abc import Callable, Iterator
from pathlib import Path

from kitlib.errors import KitError, Unavailable
from kitlib.process import Limits
from kitlib.process.confinement import Sandbox
from kitlib.review.verdict import Review
from kitlib.workshop.exercises.feedback import Status
from kitlib.workshop.grading.files import File
from kitlib.workshop.grading.marks import Mark
from kitlib.workshop.grading.students import stamps
from kitlib.workshop.grading.workers import Workers

Reviewer = Callable[[Path], Review]  # it is given the diff, and must be one that pickle can send


def review(workers: Workers, diff: File, reviewer: Reviewer) -> tuple[Mark, bool]:
    """The mark, and whether the diff is the kit's model patch.

    The whole review is confined, and so are the caches in which it keeps its answers.
    """
    with Sandbox(confined=workers.confined) as sandbox:
        name = Path(stamps.own_name(diff.shown.name))
        (sandbox.folder / name).write_bytes(diff.path.read_bytes())
        # The review has limits of its own, for each program that it runs.
        child = sandbox.child(_review_here, name, reviewer, limits=Limits())
        with workers.watching(child):
            for status, reason, is_the_model in child:
                return Mark(Status(status), reason), is_the_model
    return Mark(Status.CRASHED, f"The review {child.fault}."), False


def _review_here(diff: Path, reviewer: Reviewer) -> Iterator[tuple[str, str, bool]]:
    try:
        verdict = reviewer(diff)
    except Unavailable as lack:
        yield Status.UNAVAILABLE.value, str(lack), False
    except Exception as error:  # one student's odd diff must not stop the grading of the rest
        reason = str(error) if isinstance(error, KitError) else repr(error)
        yield Status.CRASHED.value, reason, False
    else:
        status = Status.PASSED if verdict.fixed else Status.FAILED
        if verdict.alive is False:  # the installed torch has no such bug, so any diff would pass
            status = Status.UNAVAILABLE
        yield status.value, str(verdict.reason), verdict.patch == "model"
