import dataclasses
import json
from unittest import mock

import pytest
import torch

import kitlib
from kitlib import patch
from kitlib.diagnose import trace_file
from kitlib.diagnose.source.coverage import covering_lines
from kitlib.errors import KitError
from kitlib.internals.source.functions import path_of
from tests import command
from tests.diagnose.models import CASES

X = torch.linspace(-1, 1, 12).reshape(2, 6)


def program(x):
    joined = torch.cat(x.split([2, 4], dim=1), dim=1)
    soft = torch.nn.functional.softplus(joined)
    return soft.abs() if x.ndim < 3 else "<b>"


@pytest.fixture(scope="module")
def traced():
    return kitlib.trace(program, (X,))


def handlers(traced, text):
    (found,) = (found for line, found in traced.lines.items() if text in line)
    return {(each.stage, each.function) for each in found}


def test_each_line_of_a_right_program_has_its_own_handlers(traced):
    assert ("pattern", "splitwithsizes_cat_replace") in handlers(traced, "joined =")
    assert ("decomposition", "softplus") in handlers(traced, "soft =")
    assert ("code generation", "CppOverrides.abs") in handlers(traced, "return")
    assert ("code generation", "CppOverrides.abs") not in handlers(traced, "soft =")
    for text in ("joined =", "soft =", "return"):
        assert {"Dynamo", "lowering"} <= {stage for stage, _ in handlers(traced, text)}
    assert not {"InstructionTranslatorBase.step", "GraphLowering.run_node"} & traced.functions


def test_each_function_is_at_its_line(traced):
    for each in (each for found in traced.lines.values() for each in found if each.file):
        text = path_of(each.file).read_text(encoding="utf-8").split("\n")[each.line - 1]
        assert each.function.rpartition(".")[2].strip("<>") in text


def test_a_notebook_stores_the_map_and_only_shows_the_source(traced):
    with mock.patch("IPython.display.display") as display:
        traced._ipython_display_()
    stored, shown = display.call_args.args[0], display.return_value.update.call_args.args[0]
    assert stored["text/plain"] == repr(traced)
    assert "<pre" not in stored["text/html"]
    assert "&quot;&lt;b&gt;&quot;" in stored["text/html"]
    assert shown["text/html"].count("<pre") == shown["text/html"].count("<details>") > 5


def test_a_map_whose_torch_has_gone_says_so(traced, tmp_path):
    assert "changed or gone" in dataclasses.replace(traced, package=tmp_path).html(with_source=True)


@pytest.mark.parametrize(
    ("route", "function"),
    [
        ("onnx-torchscript", "softplus"),
        pytest.param("onnx-dynamo", "aten_softplus", marks=pytest.mark.long),
    ],
)
def test_an_export_is_mapped_to_its_translations(route, function):
    assert ("translation", function) in handlers(kitlib.trace(program, (X,), route=route), "soft =")


def test_a_program_that_raises_is_mapped_as_far_as_it_got():
    traced = kitlib.trace(lambda x: x.abs() @ x, (X,), route="dynamo")
    assert traced.lines
    assert "It got no further" in repr(traced)


@pytest.mark.parametrize("route", ["eager", "inducter"])
def test_a_route_with_no_map_is_refused(route):
    with pytest.raises(KitError, match="Choose from"):
        kitlib.trace(program, (X,), route=route)


def test_only_the_lines_that_run_are_covered():
    def lines(p):
        with covering_lines({"nn/functional.py"}) as found:
            torch.nn.functional.normalize(X, p, out=torch.empty(2, 6) if p == 1 else None)
        return found

    assert lines(1) - lines(2)
    assert {file for file, _ in lines(2)} == {"nn/functional.py"}


@pytest.mark.long
def test_a_working_copy_is_mapped_with_its_edits(tmp_path):
    case = CASES / "multilabel_margin_with_padding.py"
    copy = patch.new(tmp_path / "copy")
    file = copy.folder / "torch/_decomp/decompositions.py"
    file.write_text("# edited\n" * 3 + file.read_text(encoding="utf-8"), encoding="utf-8")
    done = command.kitlib("trace", case, "--route", "aot_eager", "--json", "--copy", copy.folder)
    edited = [each for line in json.loads(done.stdout)["lines"] for each in line["handlers"]]
    stock = [each for found in trace_file(case, route="aot_eager").lines.values() for each in found]
    name = "multilabel_margin_loss_forward"
    (line,) = {each.line for each in stock if each.function == name}
    assert {each["line"] for each in edited if each["function"] == name} == {line + 3}
