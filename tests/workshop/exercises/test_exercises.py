"""Each check accepts right answers however they are written, and rejects plausible wrong ones."""

import re

import pytest
import torch

from kitlib import catalog, paths, releases, show
from kitlib.bugs import lanes
from kitlib.errors import KitError
from kitlib.process import timer
from kitlib.workshop import exercise
from kitlib.workshop.exercises import of_bug
from kitlib.workshop.exercises.kinds import Predict, Status, WriteTheTest
from kitlib.workshop.publish import pack
from kitlib.workshop.stubs import without_solutions
from tests.workshop.exercises.answers import TASKS, judge, judge_cell, model, run_cell

COMPILED = ("1.4", "3.4", "5.5")  # slow: the notebooks and test_in_pytorch.py run these


@pytest.mark.parametrize(
    "task", [t for t in TASKS if t.number not in COMPILED], ids=lambda t: t.number
)
def test_the_reference_passes(task):
    feedback = judge(task.number)
    assert feedback.status is Status.PASSED, feedback.message


ORDER = "order == list(range(len(sizes)))"
STORE = "tl.store(out_ptr + slot, tl.load(out_ptr + slot) + alpha * total)"
TOTAL = "total = tl.sum(tl.where(index == slot, source, 0.0))"
TAIL = "for (; i < n; i++) out[i] = a[i] != 0 ? x[i] * b[i] : x[i];"
PROMOTE = "reduce(torch.promote_types, (t.dtype for t in tensors))"
RACE = """for i in range(n):
        if i % tl.num_programs(0) == slot:
            j = tl.load(index_ptr + i)
            tl.store(out_ptr + j, tl.load(out_ptr + j) + alpha * tl.load(source_ptr + i))"""
VECTORS_THEN_TAIL = "load_as_number(b + i), values));\n  }\n  for (; i < n"
HIDDEN_BUG = "load_as_mask(b + i), values));\n  }\n  for (i = 0; i < n"
OTHER_RIGHT_ANSWERS = [
    ("1.2", ORDER, "len(order) == len(sizes) and all(i == k for i, k in enumerate(order))"),
    # Upstream's first draft. It leans on CPython's order for sets, but gives no wrong answer.
    ("1.2", ORDER, "set(order) == set(range(len(sizes))) and order == list(set(order))"),
    (
        "2.2",
        TOTAL,
        "total = 0.0\n    for i in range(n):\n"
        "        total += tl.where(tl.load(index_ptr + i) == slot, tl.load(source_ptr + i), 0.0)",
    ),
    ("3.2", "blend(load_as_mask(a + i),", "blend(greater(load_as_number(a + i), Lanes{}),"),
    (
        "2.2",
        "offsets < n, other=0)",
        "offsets < n)",
    ),  # whatever slot a masked lane names, it adds 0
    (
        "2.2",
        ", other=0.0)\n    total = tl.sum(tl.where(index == slot",
        ")\n    total = tl.sum(tl.where((index == slot) & (offsets < n)",
    ),
    ("2.4", "[None] * dim + [index.long()]", "(None,) * dim + (index.to(torch.int64),)"),
    ("2.7", "tl.where(index == slot, 1.0, 0.0)", "(index == slot).to(tl.int32)"),
    ("4.4", "unsqueeze(g, mask, axis)", "unsqueeze(g, mask, -1)"),
    ("5.4", "- func: my_clamp_(", "- variants: function\n  func: my_clamp_("),
    ("4.2", "indices[0].shape == x.shape", "indices[0].ndim == x.ndim"),
    ("5.2", PROMOTE, "sum(t.new_empty(1) for t in tensors).dtype"),
]
WRONG_ANSWERS = [
    ("1.2", ORDER, "set(order) == set(range(len(sizes)))", "cat([xs[1], xs[0]], 1)"),
    ("1.2", ORDER, "order == list(range(len(order)))", "cat([xs[0]], 1)"),
    ("1.2", ORDER, "order == sorted(order) and len(order) == len(sizes)", "xs[0], xs[0]"),
    ("1.2", "split_dim == cat_dim and ", "", "replace this by x"),
    ("1.2", "one_split and ", "", "ys = y.split"),
    ("1.2", ORDER, "False", "refuses a true round trip"),
    ("1.2", ORDER, "order.nope", "Your code raised AttributeError"),
    ("1.2", "all(piece.args[0] is split for piece in pieces)", "pieces[-1].args[0] is split", "ys"),
    ("1.2", "piece.args[0] is split", "piece.args[0].args[0] is split.args[0]", "zs = x.split"),
    ("1.2", "return one_split", "one_split", "Is a `return` missing?"),
    (
        "1.2",
        "split_dim == cat_dim",
        "split.shape",
        "Line 7, in is_round_trip: return one_split and split.shape",
    ),
    ("1.2", "split_dim == cat_dim", "split.shape", 'node.meta["val"]'),
    ("1.2", "split_dim == cat_dim", "exit()", "SystemExit"),
    ("1.2", "split_dim == cat_dim", "not print('seen', sizes)", "your code printed:\nseen [1, 1]"),
    ("2.2", STORE, RACE, "both store out["),
    (
        "2.2",
        ", other=0)\n    source = tl.load(source_ptr + offsets, mask=offsets < n, other=0.0)",
        ")\n    source = tl.load(source_ptr + offsets, mask=offsets < n)",
        "unless the load has other=",
    ),
    ("2.2", STORE, f"{STORE}\n    tl.store(index_ptr, tl.load(index_ptr))", "wrote to index"),
    ("2.2", "tl.load(out_ptr + slot) +", "out_ptr[slot] +", "A pointer has no [ ]"),
    ("2.2", "tl.load(out_ptr + slot) +", "out_ptr[slot] +", "Line 8, in add_kernel: tl.store("),
    ("2.2", "tl.arange(0, BLOCK)", "tl.arange(0, n)", "tl.arange(0, BLOCK)"),
    ("2.2", "tl.sum(", "torch.sum(", "do not work inside a Triton kernel"),
    ("2.2", "index == slot", "index == slot and offsets < n", "do not work lane by lane"),
    ("2.2", "tl.sum(", "(", "That pointer is one address"),
    ("2.4", "index.long()", "index", "IndexError: tensors used as indices must be long"),
    ("2.4", "index_put(", "index_put_(", "changed an input"),
    (
        "2.4",
        "indices = ",
        "return x.index_add(dim, index, source); indices = ",
        "would call itself",
    ),
    (
        "2.4",
        "indices = ",
        "return x.clone().index_add_(dim, index, source); indices = ",
        "built-in",
    ),
    ("2.4", "return ", "", "must return a tensor"),
    ("2.5", "tl.program_id(0) * BLOCK + ", "", "both store out[0]"),
    ("2.6", ", other=0.0", "", "unless the load has other="),
    ("2.7", "other=-1", "other=0", "With n = 1"),
    ("3.2", VECTORS_THEN_TAIL, HIDDEN_BUG, "covers them up"),
    (
        "3.2",
        TAIL,
        "if (n % 8) store(out + n - 8, load(x + n - 8));",
        "before the start of an array, at line 8",
    ),
    ("3.2", TAIL, f"{TAIL} if (n) out[0] += 0 * x[-1];", "before the start of an array"),
    ("3.2", "Lanes values = load(x + i);", "Lanes values = load(x + i)", "at line 6 of your cell"),
    ("4.2", "dtype == torch.bool", "dtype != torch.int64", "dtype=torch.int32"),
    ("4.2", "indices[0].shape == x.shape", "indices[0].numel() == x.numel()", "masked_fill"),
    ("4.4", "range(mask.type().dim(), x.type().dim())", "()", "[True, False, True]"),
    ("4.4", "if accumulate", "if False", "True)"),
    ("4.4", '"Where", mask, value', '"ScatterND", value, mask', "ONNX Runtime refuses your file"),
    ("4.4", 'g.op("Add", x, value)', "x + value", "g.op does its arithmetic"),
    ("4.4", "unsqueeze(g, mask, axis)", 'g.op("Unsqueeze", mask, axes=[axis])', "ends in its type"),
    ("4.4", "return g.op", "g.op", "must return what g.op made"),
    ("5.2", "return shape,", "return shape if out is None else x.shape,", "out = "),
    (
        "5.2",
        "return shape,",
        "return out.shape if out is not None and out.numel() else shape,",
        "out = ",
    ),
    (
        "5.2",
        "not torch.can_cast(dtype, out.dtype)",
        "(out.numel() and out.shape != shape or not torch.can_cast(dtype, out.dtype))",
        "yours:    an error",
    ),
    ("5.4", "  structured_delegate: my_clamp.out\n\n", "\n", "torchgen refuses"),
    ("5.4", "- func: my_clamp_(", "-func: my_clamp_(", "line 11"),
    ("2.2", "alpha * total", "total", "alpha = -2"),
    ("2.2", "tl.load(out_ptr + slot) + ", "", "n = 1"),
    ("2.2", "tl.sum(", "tl.max(", "With n = "),
    ("2.2", ", mask=offsets < n, other=0.0", "", "read outside its arrays"),
    ("2.2", ", mask=offsets < n, other=0)", ")", "read outside its arrays"),
    ("2.2", "index_ptr + offsets,", "index_ptr + offsets + 10**9,", "read outside its arrays"),
    ("2.2", STORE, "tl.store(out_ptr + slot + 1, total)", "wrote outside its arrays"),
    ("2.2", STORE, "tl.atomic_add(out_ptr + slot, alpha * total)", "Atomics"),
    ("2.2", STORE, "torch.index_add(out_ptr, 0, index_ptr, source_ptr)", "Your code raised"),
    ("2.2", "@triton.jit\n", "", "must be a Triton kernel"),
    ("3.2", "load_as_number(b + i)", "load_as_mask(b + i)", "n = 8"),
    ("3.2", "load_as_mask(a + i)", "load_as_number(a + i)", "n = 8"),
    ("3.2", TAIL, "", "never wrote"),
    ("3.2", "a[i] != 0", "a[i] == 1", "With n = "),
    ("3.2", "i + 8 <= n", "i < n", "n = 1, your kernel crashed"),
    ("3.2", "int64_t i = 0;", "int64_t i = 0", "error"),
    ("3.2", TAIL, "torch::where(a, x, x);", "error"),
    ("4.2", "indices[0].shape == x.shape and ", "", "masked_fill"),
    # Upstream's rule: a bool index and one value.
    (
        "4.2",
        "indices[0].shape == x.shape and value.ndim == 0 and not accumulate",
        "value.ndim == 0",
        "True)",
    ),
    ("4.2", " and not accumulate", "", "True)"),
    ("4.2", "value.ndim == 0", "value.numel() == 1", "and that raises"),
    (
        "5.2",
        "not torch.can_cast",
        "out.shape != shape or out is not None and not torch.can_cast",
        "out = ",
    ),
    ("4.2", " and value.ndim == 0", "", "and that raises"),
    ("4.2", " and indices[0].dtype == torch.bool", "", "and that raises"),
    ("4.2", "return one_mask", "return False and one_mask", "refuses a plain fill"),
    ("5.2", PROMOTE, "x.dtype", "yours:    float32[1]"),
    ("5.2", PROMOTE, "torch.promote_types(x.dtype, tensors[1].dtype)", "expected: float64"),
    ("5.2", "torch.broadcast_shapes(*(t.shape for t in tensors))", "x.shape", "expected: an error"),
    ("5.2", "not torch.can_cast(dtype, out.dtype)", "False", "expected: an error"),
    ("5.2", "not torch.can_cast(dtype, out.dtype)", "dtype != out.dtype", "yours:    an error"),
    ("5.2", "len(tensors) == 1", "False", "lo = None, hi = None"),
    ("5.2", PROMOTE, "torch.clamp(x, lo, hi).dtype", "calling clamp"),
    ("5.2", "return shape, dtype if", "return shape if", "Return a pair"),
]


@pytest.mark.parametrize(("number", "old", "new"), OTHER_RIGHT_ANSWERS)
def test_another_right_answer_passes(number, old, new):
    feedback = judge(number, old, new)
    assert feedback.status is Status.PASSED, feedback.message


@pytest.mark.parametrize(("number", "old", "new", "said"), WRONG_ANSWERS)
def test_a_wrong_answer_fails_and_is_told_why(number, old, new, said):
    feedback = judge(number, old, new)
    assert feedback.status is Status.FAILED
    assert said in feedback.message


@pytest.mark.parametrize(
    ("number", "old", "new", "line"),
    [
        ("1.2", "one_split = ", "while True: pass\n    one_split = ", "Line 5"),
        (
            "1.2",
            "one_split = ",
            "while True:\n        try: 1\n        except Exception: pass\n    one_split = ",
            "Line",
        ),
        ("1.3", "x = torch", "__import__('time').sleep(999); x = torch", "Line 2"),
        ("2.2", "index = ", "while slot >= 0: n += 0\n    index = ", "Line 5"),
        ("2.4", "indices = ", "while True: pass\n    indices = ", "Line 3"),
        ("3.2", "i += 8", "", "With n = 8"),
        ("4.4", "if accumulate", "while True: pass\n    if accumulate", "Line 11"),
    ],
)
def test_an_answer_that_never_ends_is_stopped(number, old, new, line, monkeypatch):
    monkeypatch.setattr(timer, "SECONDS", 1)
    monkeypatch.setattr(lanes, "RUN_SECONDS", 1)
    feedback = judge(number, old, new)
    assert feedback.status is Status.FAILED
    assert "ran for more than 1 s and was stopped" in feedback.message
    assert line in feedback.message


def test_a_scalar_loop_passes_and_is_told_so():
    feedback = judge("3.2", "i + 8 <= n", "false")  # staying scalar is what upstream did
    assert feedback.status is Status.PASSED
    assert "uses no vector" in feedback.message


def test_a_compilers_carets_are_not_wrapped():
    feedback = judge("3.2", "values * load_as_number", "valuez * load_as_number")
    code, carets = feedback.listing.splitlines()[1:3]
    assert carets.index("^") == code.index("valuez")
    assert feedback.message.endswith(feedback.listing)


def test_stray_reads_are_drawn():
    trace = judge("2.5", "x_ptr + offsets, mask=offsets < n", "x_ptr + offsets").trace
    assert show.accesses(trace).caption == (
        "Program 0 loads x[0], loads x[1 to 3] (outside), stores out[0]."
    )


@pytest.mark.parametrize(
    "task", [t for t in TASKS if t.number not in ("1.4", "3.4")], ids=lambda t: t.number
)
def test_a_stub_is_not_attempted(task):
    stub = without_solutions(task._model_cell).partition("exercise(")[0]
    assert judge_cell(task.number, stub).status is Status.NOT_ATTEMPTED


def test_an_answer_above_a_stub_that_was_left_in_is_told_to_delete_it():
    kernel = judge("2.2", STORE, f"{STORE}\n    raise NotImplementedError")
    prediction = judge_cell("1.1", 'prediction = "b"\nprediction = ...')
    for feedback in (kernel, prediction):
        assert feedback.status is Status.NOT_ATTEMPTED
        assert "above" in feedback.message and "delete" in feedback.message


def test_without_the_release_the_model_answer_is_sent_and_said_to_be(monkeypatch, capsys):
    monkeypatch.setattr(releases, "is_installed", lambda version: False)
    task = exercise("3.4")
    sent = task.for_release("2.0.0", run_cell("3.4", model("3.4") + "# only a comment"))
    assert not capsys.readouterr().out
    assert task.for_release("2.0.0", run_cell("3.4", "def is_mask(node): return True")) == sent
    assert sent.startswith('print("The model answer:")')
    assert "and not yours" in " ".join(capsys.readouterr().out.split())


def test_feedback_holds_the_learners_own_output():
    tensors = judge("2.2", "alpha * total", "0 * total").tensors
    assert torch.equal(tensors["yours"], tensors["before"])
    assert len(tensors["source"]) == 1


@pytest.mark.parametrize(
    "task", [t for t in TASKS if isinstance(t, WriteTheTest)], ids=lambda t: t.number
)
def test_a_regression_test_must_be_able_to_pass_and_to_fail(task):
    idle = task.judge(lambda code: None)
    assert idle.status is Status.FAILED
    assert all(fault in idle.message for fault in task.faults)
    assert "fails on the correct code" in task.judge(lambda code: 1 / 0).message
    calls = iter([1])
    assert task.judge(lambda code: next(calls)).status is Status.FAILED


def test_a_regression_test_may_require_torchs_errors():
    negative = "with pytest.raises((IndexError, RuntimeError)):\n"
    negative += "        index_add(x, 1, torch.tensor([-1, 0]), source)\n    for dtype"
    assert judge("2.3", "for dtype", f"import pytest\n    {negative}").status is Status.PASSED


def test_a_weak_regression_test_is_told_what_slipped_through():
    message = judge("1.3", ".data_ptr() != x.data_ptr()", ".shape == x.shape").message
    assert "caught 3 of 4" in message
    assert "promises a copy" in message


@pytest.mark.parametrize("bug", catalog.BUGS, ids=lambda bug: bug.name)
def test_a_prediction_explains_every_choice_in_its_lesson(bug):
    (task,) = (task for task in of_bug(bug) if isinstance(task, Predict))
    prose = "".join(c.source for c in pack.read(paths.NOTEBOOKS / f"{bug.notebook}.ipynb").cells)
    assert re.findall(r"- \*\*(\w)\.\*\*", prose) == list(task.explanations)
    for letter, explanation in task.explanations.items():
        feedback = task.judge(f" {letter.upper()}.")
        assert feedback.message == explanation
        assert (feedback.status is Status.PASSED) == (letter == task.right)
    assert "Answer with one of" in task.judge(2).message


def test_hints_come_one_at_a_time(capsys):
    task = exercise("4.2")
    task.hint(1), task.hint(), task.hint(), task.hint()
    assert re.findall(r"Hint (\d)", capsys.readouterr().out) == ["1", "2", "3", "3"]
    with pytest.raises(KitError, match="numbered 1 to 3"):
        task.hint(4)
    with pytest.raises(KitError, match=r"There are: .*1\.1, 1\.2"):
        exercise("9.9")
