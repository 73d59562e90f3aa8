"""The text of a hand-over's test. It is run here, on routes that need no C++."""

import ast
import re
import runpy
import unittest

import pytest

from kitlib.errors import KitError
from kitlib.programs.files.companions import companions_of
from kitlib.programs.files.samples import META, Sample
from kitlib.programs.variants import modes
from kitlib.review.seen import Passed, Role, Seen
from kitlib.review.upstream import checkout, regression_text
from kitlib.review.upstream.essentials import essential
from kitlib.review.upstream.regression_text import as_file
from tests.review.test_programs import case, seen

RIGHT = """\
import torch
def fn(x):
    return x + 1
def inputs():
    x = torch.ones(2)
    return (x,)
"""


def method(*samples, **options):
    programs = [Passed(Role.NEIGHBOUR, each, seen(each), seen(each)) for each in samples]
    return regression_text.TestMethod("the_bug", programs, **options)


def outcome(method, tmp_path):
    (file := tmp_path / "test_it.py").write_text(as_file([method]))
    print(file.read_text())
    classes = [x for name, x in runpy.run_path(str(file)).items() if name.startswith("Regression")]
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromTestCase(classes[0]).run(result)
    assert (result.testsRun, result.errors, result.skipped) == (1, [], [])
    return "fails" if result.failures else "passes"


@pytest.mark.parametrize(
    ("name", "route", "mode"),
    [
        ("deque_of_no_length", "dynamo", None),
        ("guard_missing_key_added", "dynamo", None),
        ("guard_identity_of_two_attributes", "dynamo", modes.REPEATED),
        ("set_difference_in_place", "dynamo", None),
        ("onnx_row_mask_scalar", "onnx-torchscript", None),
    ],
)
def test_it_fails_while_the_bug_is_there(name, route, mode, tmp_path):
    sample = case(name, route)
    if mode:
        sample = Sample(modes.in_mode(sample.source, mode), route)
    if not seen(sample).symptom:
        pytest.skip("the installed torch has fixed this bug")
    assert outcome(method(sample), tmp_path) == "fails"


@pytest.mark.parametrize("route", ["aot_eager", META])
def test_right_programs_of_every_form_pass(route, tmp_path):
    sources = [
        RIGHT,
        RIGHT.replace("x + 1", "x.add_(1)"),
        RIGHT.replace("x + 1", "x.view(3)"),
        *modes.in_each_mode(RIGHT, modes.OF_A_REVIEW if route != META else ()).values(),
    ]
    assert outcome(method(*(Sample(each, route) for each in sources)), tmp_path) == "passes"


def test_a_model_that_swaps_equal_attributes_is_made_for_each_side():
    source = case("guard_identity_of_two_attributes", "dynamo").source
    sample = Sample(modes.in_mode(source, modes.REPEATED), "dynamo")
    programs = [Passed(Role.REPORTED, sample, Seen(), Seen())]
    assert "for seen in (expected, actual)" in regression_text.TestMethod("a", programs).text


@pytest.mark.parametrize("device", ["device", "self.device"])
def test_a_plain_program_is_flat_and_generic_over_devices(device, tmp_path):
    samples = [Sample(text, "dynamo") for text in (RIGHT, RIGHT.replace("(2)", "(3)"))]
    written = method(*samples, link="https://example.org/1", wanted_device=device)
    functions = [x.name for x in ast.walk(ast.parse(as_file([written]))) if hasattr(x, "returns")]
    assert functions == ["test_the_bug", "fn"]
    assert f"torch.device({device})" in written.text and "# https://example.org/1" in written.text
    assert written.text.count("assertEqual") == 1 and "rtol" not in written.text
    assert outcome(written, tmp_path) == "passes"


def test_a_tensor_made_in_the_function_keeps_the_test_on_the_cpu():
    sample = Sample(RIGHT.replace("x + 1", "x + torch.ones(2)"), "dynamo")
    assert "device" not in method(sample, wanted_device="device").text


def test_the_few_programs_that_matter_are_kept():
    def passed(role, change, kind):
        return Passed(role, Sample(change, "inductor", (change,), (kind,)), Seen(), Seen())

    report = Passed(Role.REPORTED, Sample("", "inductor"), Seen(), Seen())
    wanted = [
        passed(Role.RELATIVE, "float64 for float32", "dtype"),
        passed(Role.RELATIVE, 'reduction="sum" in margin_loss', "argument"),
        passed(Role.NEIGHBOUR, "margin_loss without `p=2`", "argument"),
    ]
    needless = [
        passed(Role.RELATIVE, "int8 for float32", "dtype"),
        passed(Role.RELATIVE, "3 for 2", "argument"),
        passed(Role.RELATIVE, "start=2 in sum", "argument"),
        passed(Role.NEIGHBOUR, "margin_loss without `x`", "argument"),
        passed(Role.RELATIVE, "a view of the result", "surrounding"),
    ]
    assert essential([report, *needless, *wanted], {"margin", "in"}) == [report, *wanted]


def test_the_method_goes_into_the_largest_class_of_its_sort(tmp_path):
    tests = "".join(f"    def test_{n}(self, device):\n        pass\n\n" for n in "abc")
    old = f"class A:\n{tests}\nclass B:\n    def test_d(self):\n        pass\n\n\nrun()\n"
    (tmp_path / "test_x.py").write_text(old)
    written = method(Sample(RIGHT, "dynamo"))
    diff = checkout.diff_that_adds(written, "test_x.py", tmp_path)
    assert re.search(r"def test_d.*\n +pass\n.\n\+    def test_the_bug\(self\):", diff)
    assert "applies" in checkout.whether_it_applies(diff, tmp_path)
    assert "does not apply" in checkout.whether_it_applies(diff.replace("test_d", "e"), tmp_path)
    with pytest.raises(KitError, match=r"no test_y\.py"):
        checkout.diff_that_adds(written, "test_y.py", tmp_path)


def test_the_modules_that_a_case_imports_go_with_it(tmp_path):
    files = {
        "helper.py": "import inner\n",
        "inner.py": "open('data.txt')",
        "data.txt": "",
        "x.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    found = companions_of([Sample("from helper import fn\n", "dynamo", folder=str(tmp_path))])
    assert sorted(map(str, found)) == ["data.txt", "helper.py", "inner.py"]
