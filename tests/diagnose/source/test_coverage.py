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
    ran = {function.function: function for function in functions}
    assert "softsign" not in ran
    assert coverage.callees[ran["ReLU.forward"]] == {"relu"}
