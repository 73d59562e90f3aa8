"""In each lesson's real component, the model answer cures the symptom and a near miss does not."""

import pytest
import torch

from kitlib import paths, releases
from kitlib.bugs import index_put_int32, mask_load, onnx_bool_index, operator_process, split_cat
from kitlib.workshop import exercise, launch
from kitlib.workshop.exercises.kinds import Status
from kitlib.workshop.publish import pack
from tests.workshop.exercises.answers import edited, judge, model, run_cell

ORDER = "order == list(range(len(sizes)))"
ONLY_THE_CAST = (" and is_mask(user)", "")
ANY_USER = ("fine = user.target ==", "fine = True or user.target ==")
SCATTER = ('g.op("Where", mask, value, x)', 'g.op("ScatterND", x, mask, value)')


def answer(number, old="", new=""):
    return run_cell(number, edited(number, old, new))


def on_release(number, version, function, before=""):
    """Run the lesson's own cell for the release, with this answer."""
    (path,) = paths.NOTEBOOKS.glob(f"0{number[0]}_*.ipynb")
    heading = f"%%on_release {version} --after"
    (cell,) = (cell for cell in pack.code_cells(pack.read(path)) if cell.startswith(heading))
    releases.install(version)
    own = exercise(number).for_release(version, function)
    return releases.run(version, "\n".join([before, own, *cell.splitlines()[1:]]))


@pytest.mark.long
def test_lesson_1_in_inductors_rule():
    def compiled(is_round_trip):
        with split_cat.checked_by(lambda match: is_round_trip(match.output_node())):
            return torch.compile(split_cat.swap)(x)

    x = torch.arange(8)
    assert torch.equal(compiled(answer("1.2")), split_cat.swap(x))
    assert torch.equal(compiled(answer("1.2", ORDER, f"sorted({ORDER.replace(' ', ') ', 1)}")), x)
    assert torch.equal(torch.compile(split_cat.swap)(x), split_cat.swap(x))  # nothing outlives it


@pytest.mark.long
@pytest.mark.parametrize(
    ("number", "old", "new", "said"),
    [
        ("1.4", "is_round_trip(match.output_node())", "True", "cat([xs[1], xs[0], xs[2]], 1)"),
        ("1.4", "is_round_trip(match.output_node())", "False", "a true round trip"),
        ("1.4", ".output_node()", "", "match.output_node() is the cat"),
        ("3.4", *ANY_USER, "where(a > b, x, -x)"),
        ("3.4", *ONLY_THE_CAST, "x + a.bool()"),
        ("3.4", "in node.users", "in list(node.users)[:1]", "where(p, x, -x) + p"),
        ("3.4", "in node.users", "in list(node.users)[-1:]", "x * p + where(p, x, -x)"),
        ("3.4", "if not fine:", "if fine:\n            return True\n    if not fine:", "+ p"),
        ("3.4", "node not in user.args[2:]", "node is user.args[1]", "where(p, p, x > 2)"),
        ("3.4", "return True", "return False", "refuses the plain mask"),
        ("5.5", "return (x", "while (true) {} return (x", "ran for more than 5 s"),
        ("5.5", "return (x", "*(volatile int*)0 = 1; return (x", "crashed"),
        ("5.5", "_isnan(lo)", "lo.isnan()", "at line 18 of your cell"),
    ],
)
def test_a_near_miss_is_told_what_pytorch_did(number, old, new, said):
    feedback = judge(number, old, new)
    assert feedback.status is Status.FAILED
    assert said in feedback.message


def test_lesson_2_in_the_dispatcher():
    x, source = torch.zeros(3), torch.tensor([1.0, 10.0, 100.0])
    index = torch.tensor([2, 2, 0], dtype=torch.int32)
    table = torch._C._dispatch_dump("aten::index_add")
    with index_put_int32.as_index_add(answer("2.4")):
        assert torch.index_add(x, 0, index, source).tolist() == [100, 0, 11]
    no_cast = index_put_int32.as_index_add(answer("2.4", ".long()", ""))
    with no_cast, pytest.raises(IndexError, match="must be long"):
        torch.index_add(x, 0, index, source)
    assert torch._C._dispatch_dump("aten::index_add") == table
    assert x.index_put((index,), source, True).tolist() == [100, 0, 11]


def test_lesson_2s_triton_kernel_in_the_dispatcher():
    def added(kernel):
        def index_add(x, dim, index, source, alpha=1):
            launch(kernel, (3,), out := x.clone(), index, source, 3, alpha, BLOCK=4)
            return out

        with index_put_int32.as_index_add(index_add):
            index = torch.tensor([2, 2, 0], dtype=torch.int32)
            return torch.zeros(3).index_add(0, index, torch.tensor([1.0, 10.0, 100.0])).tolist()

    assert added(answer("2.2")) == [100, 0, 11]
    assert added(answer("2.2", "tl.sum", "tl.max")) == [100, 0, 10]


@pytest.mark.long
def test_lesson_3_in_todays_inductor():
    def is_right(rule):
        with mask_load.loading_masks(rule):
            return torch.equal(torch.compile(mask_load.pick)(*inputs), mask_load.pick(*inputs))

    inputs = torch.tensor(mask_load.A).byte(), torch.tensor(mask_load.B).byte(), torch.ones(19)
    assert is_right(answer("3.4"))
    assert not is_right(answer("3.4", *ANY_USER))


@pytest.mark.history
def test_lesson_3_in_the_vectoriser_of_2_0_0():
    helped = "KINDS = ('where',)\ndef is_where(user): return user.target in KINDS\n"
    own = run_cell("3.4", helped + edited("3.4", 'user.target == "where"', "is_where(user)"))
    right = on_release("3.4", "2.0.0", own, model("3.3")).text
    assert right.startswith("Your own answer:")
    for said in ("the old rule fails: AssertionError", "is_mask passes", "gets a vector loop"):
        assert said in right
    wrong = on_release("3.4", "2.0.0", answer("3.4", *ANY_USER), model("3.3")).text
    assert "is_mask fails: AssertionError" in wrong


def test_lesson_4_in_todays_exporter():
    def exported():
        return onnx_bool_index.run_onnx(onnx_bool_index.export(put, x), x)

    def put(x):
        return x.index_put((x[:, 0] < 1,), torch.tensor(-1.0))

    x = torch.arange(9.0).reshape(3, 3)
    stock = onnx_bool_index.export(put, x)
    with onnx_bool_index.as_index_put(answer("4.4")):
        assert torch.equal(exported(), put(x))
    with onnx_bool_index.as_index_put(answer("4.4", "mask, axis)", "mask, 0)")):
        assert not torch.equal(exported(), put(x))
    assert onnx_bool_index.export(put, x) == stock


@pytest.mark.history
def test_lesson_4_in_the_exporter_of_1_7_1():
    def result(symbolic):
        file = on_release("4.4", "1.7.1", symbolic).files["fixed.onnx"]
        return onnx_bool_index.run_onnx(file, torch.arange(6.0)).tolist()

    assert result(answer("4.4")) == [0, 1, 2, -1, -1, -1]
    assert result(answer("4.4", "value, x)", "x, value)")) == [-1, -1, -1, 3, 4, 5]
    with pytest.raises(onnx_bool_index.InvalidGraph, match=r"tensor\(bool\)"):
        result(answer("4.4", *SCATTER))


@pytest.mark.long
def test_lesson_5_through_torchgen():
    x, lo = torch.tensor([0, 1, 2]), torch.tensor([0.5, 0.5, 0.5])
    with operator_process.loaded(answer("5.4"), answer("5.5")) as ops:
        assert ops.my_clamp(x, lo).tolist() == [0.5, 1, 2]
        assert ops.my_clamp(x.to("meta"), lo.to("meta")).dtype == torch.float32
    no_promotion = answer("5.5", "config.promote_inputs_to_common_dtype(true);", "")
    with operator_process.loaded(answer("5.4"), no_promotion) as ops, pytest.raises(RuntimeError):
        ops.my_clamp(x, lo)
    assert not hasattr(torch.ops.lesson, "my_clamp")
