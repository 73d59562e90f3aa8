import importlib.util

import pytest
import torch

NEEDS_TRITON = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")
TARGETS = [
    pytest.param(("cpp", "cpu"), id="cpp"),
    pytest.param(("triton", "cpu"), id="triton", marks=NEEDS_TRITON),
]
if torch.cuda.is_available():
    TARGETS.append(pytest.param(("triton", "cuda"), id="triton-gpu", marks=NEEDS_TRITON))


@pytest.fixture(params=TARGETS, scope="session")
def target(request):
    return request.param


@pytest.fixture(scope="session")
def backend(target):
    return target[0]


@pytest.fixture
def device(target):
    """The backend's device, which is also the default for the test's tensors."""
    with torch.device(target[1]) as chosen:
        yield chosen


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)
