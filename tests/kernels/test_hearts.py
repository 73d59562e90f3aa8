import pytest

from kitlib import kernels
from kitlib.errors import KitError
from kitlib.kernels.hearts import source_file

HEARTS = [(op, backend, None) for op in kernels.OPERATORS for backend in kernels.BACKENDS]
HEARTS += [("clamp", "cpp", part) for part in ("meta", "impl", "variants")]


@pytest.mark.parametrize(("op", "backend", "part"), HEARTS)
def test_a_heart_is_real_source_that_fits_a_cell(op, backend, part):
    heart = kernels.heart(op, backend, part=part)
    assert heart in source_file(op, backend).read_text()
    assert 5 < len(heart.splitlines()) <= 25
    assert max(map(len, heart.splitlines())) <= 100


@pytest.mark.parametrize("arguments", [("clip", "cpp"), ("clamp", "c"), ("where", "cpp", "meta")])
def test_an_unknown_name_lists_the_known_ones(arguments):
    with pytest.raises(KitError, match="Choose from"):
        kernels.heart(*arguments)
