"""When eager refuses a call, tell a route that refuses it too from one that breaks down."""

import re

from kitlib.programs.outcomes import Outcome

# What torch.compile wraps around an error in its own code, or in a backend's.
_COMPILER_FAILURES = {"BackendCompilerFailed", "InternalTorchDynamoError"}
# What a check of the arguments raises, while tracing or in generated code.
_CHECKS = {"RuntimeError", "AssertionError", "IndexError"}


def is_a_crash(eager: Outcome, actual: Outcome) -> bool:
    """Is the route's error of another kind than eager's, and no check's either?"""
    assert eager.raised and actual.raised
    if not actual.error_classes or eager.raised.partition(":")[0] in actual.raised:
        return False
    return is_the_compilers(actual) or _CHECKS.isdisjoint(actual.error_classes)


def is_the_compilers(outcome: Outcome) -> bool:
    return not _COMPILER_FAILURES.isdisjoint(outcome.error_classes)


def says_the_same(eager: Outcome, actual: Outcome) -> bool:
    """Does the route's message hold eager's, whatever the sizes in it?"""
    ours, theirs = (re.sub(r"\bs?\d+", "", each.raised or "") for each in (eager, actual))
    return ours.partition(": ")[2] in theirs
