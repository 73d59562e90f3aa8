import threading

import torch

from kitlib.diagnose.source.coverage import covering


def test_only_the_thread_that_asked_is_recorded():
    other = threading.Thread(target=torch.nn.functional.softsign, args=[torch.ones(1)])
    with covering() as coverage:
        other.start()
        other.join()
        torch.nn.ReLU()(torch.ones(1))
    (functions,) = coverage.tasks.values()
    ran = {function.function for function in functions}
    assert "ReLU.forward" in ran and "softsign" not in ran


def test_a_function_that_takes_another_branch_is_absent_in_part():
    def covered(dim):
        with covering(lines=True) as coverage:
            torch._prims_common.canonicalize_dim(2, dim)
        return coverage

    assert [x.function for x in covered(-1).absent_from(covered(1))] == ["canonicalize_dim"]
    assert not covered(0).absent_from(covered(1))
