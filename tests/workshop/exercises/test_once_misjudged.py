"""Answers that learners gave, which a check once judged wrongly, and others of each kind."""

import pytest
import torch

from kitlib import catalog, paths
from kitlib.bugs import onnx_bool_index, operator_process
from kitlib.errors import KitError
from kitlib.process import timer
from kitlib.workshop import draw_launch, exercise, launch
from kitlib.workshop.exercises import of_bug
from kitlib.workshop.exercises.kinds import Status
from kitlib.workshop.publish import pack
from tests.workshop.exercises.answers import TASKS, edited, judge, judge_cell, model, run_cell

WHERE = 'return g.op("Where", mask, value, x)'
BY_ARITHMETIC = """yes = g.op("Cast", mask, to_i=1 if x.type().scalarType() == "Float" else 7)
    return g.op("Add", x, g.op("Mul", yes, g.op("Sub", value, x)))"""
SUM_IN_A_LOOP = """@triton.jit
def sum_kernel(out_ptr, x_ptr, n, BLOCK: tl.constexpr):
    total = 0
    for i in range(n):
        total += tl.load(x_ptr + i)
    tl.store(out_ptr, total)
"""
PLACE = "view.storage_offset() + i * view.stride(0) + j * view.stride(1)"
ATOMIC = "tl.atomic_add(out_ptr, tl.sum(values))"


def from_the_lesson(number, start, until, names):
    """Run a cell of a lesson, as far as the text `until`."""
    notebook = pack.read(paths.NOTEBOOKS / f"{catalog.find(number).notebook}.ipynb")
    (cell,) = (cell for cell in pack.code_cells(notebook) if cell.startswith(start))
    exec(cell.partition(until)[0], names)
    return names


@pytest.mark.parametrize(
    ("number", "answer"),
    [
        ("3.5", "CppVecKernel, load"),
        ("3.5", "load in CppVecKernel"),
        ("3.5", "CppVecKernel's load method (cpp.py, line 1091)"),
        ("1.5", "extra_check=is_valid_splitwithsizes_cat"),
        ("1.5", "torch/_inductor/fx_passes/post_grad.py:1052, is_valid_splitwithsizes_cat"),
        ("2.8", "index_add_cuda_out in aten/src/ATen/native/cuda/Indexing.cu"),
        ("4.5", "the symbolic function for index_put"),
        ("5.6", "aten::clamp.Tensor(Tensor self, Tensor? min, Tensor? max)"),
    ],
)
def test_a_right_suspect_passes_in_another_form(number, answer):
    assert exercise(number).judge(answer).status is Status.PASSED


@pytest.mark.parametrize(
    ("number", "answer"),
    [
        ("2.8", "index_add_cpu_out/index_add_cuda_out"),
        ("2.8", "index_add_cpu_out index_add_cuda_out"),
        ("3.5", "CppKernel.load/CppVecKernel.load"),
        ("3.5", "CppVecKernel.load/store"),
        ("4.5", "index_put, because it writes"),
    ],
)
def test_two_guesses_are_asked_for_one_and_not_called_the_wrong_place(number, answer):
    feedback = exercise(number).judge(answer)
    assert feedback.status is Status.FAILED
    assert "Give one name alone" in feedback.message


@pytest.mark.parametrize(
    ("number", "old", "new", "said"),
    [
        pytest.param(
            "3.4", "user.args[2] == torch.bool and ", "", "a.to(torch.int8)", marks=pytest.mark.long
        ),
        ("4.4", WHERE, BY_ARITHMETIC, "inf"),
        ("2.7", "other=-1", "other=999", "1000 slots"),
        ("2.7", "other=-1", "other=BLOCK * 10**4", "40001 slots"),
        ("0.1", PLACE, "int(view[i, j])", "expected: 0"),
        ("0.1", "view.storage_offset()", "5", "expected: 0"),
        ("0.1", "i * view.stride(0)", "i", "[1, 0] of x"),
        ("0.1", "return ", "", "Return one integer"),
        ("0.2", "aten.sub.Tensor", "aten.sub.Tensor; break", "(a + b) * (b + a)"),
        ("0.2", "node.target == aten.add.Tensor", "'add' in str(node.target)", "addcmul"),
        ("0.3", "n - 1 - offsets", "5 - offsets", "outside its arrays"),
        ("0.3", "* BLOCK", "* 4", "BLOCK = 16"),
        ("0.3", "tl.load(x_ptr + (n - 1 - offsets), mask=offsets < n)", "x_ptr[n]", "has no [ ]"),
        ("0.4", ATOMIC, "tl.store(out_ptr, tl.load(out_ptr) + tl.sum(values))", "race"),
        ("0.4", ", other=0.0", "", "other="),
        ("0.4", "atomic_add(out_ptr", "atomic_add(out_ptr + 1", "wrote outside its arrays"),
        ("1.0", "[2, 3, 3]", "[3, 2, 3]", "wrong on this input"),
        ("1.0", "y.split", "y.splitt", "Line 2, in unswap"),
        ("2.0", "+=", "=", "wrong on this input"),
        ("3.0", "a[i] > b[i]", "a[i] >= b[i]", "wrong on this input"),
        ("3.0", "return ", "", "Is a `return` missing?"),
        ("4.0", "torch.where(x > 2, -1.0, x)", "x * (x <= 2) - 1.0 * (x > 2)", "wrong on this"),
        ("5.0", "(x < lo) | lo.isnan()", "x < lo", "wrong on this input"),
        ("5.0", "(x < lo) | lo.isnan()", "~(x >= lo)", "wrong on this input"),
    ],
)
def test_a_wrong_answer_that_one_input_would_hide(number, old, new, said):
    feedback = judge(number, old, new)
    assert feedback.status is Status.FAILED
    assert said in feedback.message
    assert len(feedback.message.splitlines()) < 10


def test_a_large_filler_passes_if_the_masked_lanes_are_left_out():
    cell = edited("2.7", "other=-1", "other=999")
    cell = cell.replace("index == slot", "(index == slot) & (offsets < n)")
    assert judge_cell("2.7", cell).status is Status.PASSED


def test_a_triton_kernel_must_compile_for_a_gpu():
    feedback = judge_cell("2.6", SUM_IN_A_LOOP)
    assert feedback.status is Status.FAILED
    assert "for a GPU" in feedback.message and "total" in feedback.message
    assert judge_cell("2.6", SUM_IN_A_LOOP.replace("= 0", "= 0.0")).status is Status.PASSED


def test_a_symbolic_function_for_opset_11_keeps_its_mark_and_is_told_of_todays():
    feedback = judge("4.4", "unsqueeze(g, mask, axis)", 'g.op("Unsqueeze", mask, axes_i=[axis])')
    assert feedback.status is Status.PASSED and "today's default" in feedback.message
    assert "today's default" not in judge("4.4").message


@pytest.mark.long
def test_a_right_1_4_passes_when_1_2_was_skipped():
    skipped = "def is_round_trip(cat):\n    raise NotImplementedError\n"
    feedback = judge_cell("1.4", skipped + model("1.4"))
    assert feedback.status is Status.PASSED
    assert "Exercise 1.2 is not finished" in feedback.message


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.int16, torch.bool])
def test_lesson_4s_proof_takes_any_dtype(dtype):
    names = {"torch": torch, "export": onnx_bool_index.export, "run_onnx": onnx_bool_index.run_onnx}
    assign = from_the_lesson("4", "def exported_assign", "\0", names)["exported_assign"]
    x, mask = torch.eye(2).to(dtype), torch.tensor([True, False])
    value = torch.tensor(3).to(dtype)
    with onnx_bool_index.as_index_put(run_cell("4.4", model("4.4"))):
        torch.testing.assert_close(assign(x, mask, value, True), x.index_put((mask,), value, True))


@pytest.mark.long
def test_lesson_5s_proof_takes_any_dtype():
    answers = (run_cell(number, model(number)) for number in ("5.4", "5.5"))
    with operator_process.loaded(*answers) as ops:
        names = from_the_lesson("5", "def your_clamp", "def variants", {"torch": torch, "ops": ops})
        for dtype in (torch.float16, torch.bfloat16, torch.bool):
            x, lo = torch.tensor([0, 1]).to(dtype), torch.ones(2, dtype=dtype)
            torch.testing.assert_close(names["your_clamp"](x, lo), x.clamp(lo))


@pytest.mark.parametrize(
    ("old", "new"),
    [("Tensor min) -> Tensor\n", "Tensr min) -> Tensor\n"), ("- func: my_clamp_(", "-func: x(")],
)
def test_a_line_of_torchgen_or_of_yaml_is_not_cited_as_the_learners(old, new):
    feedback = judge("5.4", old, new)
    assert feedback.status is Status.FAILED
    assert "\nLine " not in feedback.message


def test_warm_ups_and_primers_have_hints_and_no_marks():
    marked = {task.number for bug in catalog.BUGS for task in of_bug(bug)}
    for task in TASKS:
        is_practice = task.number.startswith("0.") or task.number.endswith(".0")
        assert (task.number in marked) != is_practice
        assert len(task.hints) == 3


@pytest.mark.parametrize(("number", "line"), [("0.1", "return"), ("0.3", "values =")])
def test_an_endless_loop_in_a_primer_is_stopped(number, line, monkeypatch):
    monkeypatch.setattr(timer, "SECONDS", 1)
    feedback = judge(number, line, f"while True: pass\n    {line}")
    assert "was stopped" in feedback.message


def test_a_launch_takes_atomics_and_marks_a_race():
    def drawn(kernel):
        out = torch.zeros(1)
        return draw_launch(kernel, (2,), out, torch.ones(8), 8, BLOCK=4).caption, out.item()

    caption, total = drawn(run_cell("0.4", model("0.4")))
    assert total == 8 and "updates out[0]" in caption and "race" not in caption
    racing = edited("0.4", ATOMIC, "tl.store(out_ptr, tl.load(out_ptr) + tl.sum(values))")
    assert drawn(run_cell("0.4", racing))[0].endswith("The programs race for out[0].")


def test_a_slip_in_a_launch_is_a_few_lines():
    kernel = run_cell("0.4", edited("0.4", "tl.sum(values)", "x_ptr[0]"))
    with pytest.raises(KitError, match=r"(?s)Line 5, in total_kernel.*A pointer has no"):
        launch(kernel, (1,), torch.zeros(1), torch.ones(4), 4, BLOCK=4)
