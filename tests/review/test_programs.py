"""The programs that a review makes, and the scripts that it writes. Little is compiled here."""

import runpy
import tomllib

import pytest

from kitlib import paths, process
from kitlib.programs.files.samples import META, Sample, Symptom
from kitlib.programs.files.scripts import Script
from kitlib.programs.variants import guided, modes, selection
from kitlib.review import costs, jobs
from kitlib.review.jobs.eager import in_eager
from kitlib.review.seen import Look, Seen, Watch
from kitlib.review.verdict import in_ranges


def case(name, route):
    return Sample((paths.DATA / "cases" / f"{name}.py").read_text(encoding="utf-8"), route)


def seen(sample):
    return list(jobs.examine([sample], Watch(), Look.VERDICT))[-1][1]


@pytest.mark.parametrize(
    ("name", "route", "texts"),
    [
        (
            "mask_uint8_any",
            "inductor",
            ["keepdim=True", "dim=(0, 1)", "torch.any(m, 1)", "out=", ".to(torch.int8)", "[None]"],
        ),
        (
            "floor_divide_just_below",
            "inductor",
            ['rounding_mode="floor"', "0.5], dtype=torch.float64)", "torch.inf", ", 0.1)"],
        ),
        ("multilabel_margin_with_padding", "inductor", ['reduction="sum"', "zeros_like"]),
        ("guard_identity_of_two_attributes", "dynamo", ["is not self.front", "= [], []"]),
        ("deque_of_no_length", "dynamo", ["x * 3], 0)", "maxlen=1", "history.append(x)"]),
        ("guard_missing_key_added", "dynamo", ["settings[7]", "collections.OrderedDict("]),
        (
            "guard_dict_order_unpacked",
            "dynamo",
            ["x, weights = packed", "weights.pop('a')", "][::-1]"],
        ),
        ("size_after_t_in_place", "dynamo", ["y.transpose_(0, 1)"]),
    ],
)
def test_a_case_is_varied_in_each_way(name, route, texts):
    sources = [each.source for family in selection.one_step(case(name, route)) for each in family]
    assert [text for text in texts if not any(text in source for source in sources)] == []


def test_eager_accepts_every_variant_and_no_two_do_the_same(monkeypatch):
    monkeypatch.setattr(process, "send", lambda item: None)
    (found,) = jobs.vary(case("mask_uint8_any", "onnx-torchscript"), 30, [])
    errors, work = zip(*map(in_eager, found), strict=True)
    assert set(errors) == {None} and len(set(work)) == len(found) == 30
    assert {each.kinds[0] for each in found} >= {"dtype", "rank", "argument", "form", "edge"}


def test_the_tuple_that_carries_the_arguments_is_not_varied():
    families = selection.one_step(case("set_difference_in_place", "dynamo"), ["python"])
    assert not any("torch.arange" in each.description for family in families for each in family)


def test_a_keyword_is_tried_on_edge_values_if_the_case_is_about_them():
    found = selection.chosen(case("nan_to_num_of_complex", "aot_eager"), lambda each: True, 72)
    assert any("posinf=" in each.source and "torch.inf" in each.source for each in found)


def test_a_set_of_dtypes_casts_the_inputs():
    found = guided.with_other_members(case("times_zero_keeps_nan", "inductor"), [("complex64",)])
    assert [each.description for each in found] == ["complex64 for float32"]


def test_a_column_is_counted_in_bytes():
    source = 'import torch\nfn = lambda x: x.sum()\ninputs = lambda: ("é", torch.ones(2))[1:]\n'
    (family, *_) = selection.one_step(Sample(source, META), ["dtype"])
    assert '("é", torch.ones(2).to(torch.float64))' in family[0].source


def test_every_everyday_program_runs_in_eager():
    groups = tomllib.loads((paths.DATA / "everyday.toml").read_text(encoding="utf-8"))
    for title, source in (each for group in groups.values() for each in group.items()):
        assert in_eager(Sample(f"import torch\n{source}", "dynamo"))[0] is None, title


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("x.clone()", None),
        ("x.double() if x.is_meta else x", "torch.float64, expected torch.float32"),
        ("x[:1] if x.is_meta else x", "[1], expected [2]"),
        ("x.is_meta and x.resize_(3).ndim", "shape of args[0]"),
        ("(x, x) if x.is_meta else x", "structure"),
        ("1 / (not x.is_meta)", "ZeroDivisionError"),
        ("1 / x.is_meta", "it returns, where eager raises"),
    ],
)
def test_what_counts_as_a_difference_on_meta(body, words):
    source = f"import torch\ninputs = lambda: [torch.ones(2)]\ndef fn(x): return {body}"
    symptom = seen(Sample(source, META)).symptom
    assert words in symptom.text if words else symptom is None


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("guard_identity_of_two_attributes", "called three times"),
        ("guard_method_descriptor", None),
        ("lru_order_is_lost", None),
        ("generator_is_returned", None),
    ],
)
def test_a_script_shows_the_fault_and_nothing_else(name, setting, tmp_path, monkeypatch):
    sample = case(name, "dynamo")
    sample = Sample(modes.in_mode(sample.source, setting), "dynamo") if setting else sample
    if not (symptom := seen(sample).symptom):
        pytest.skip("the installed torch has fixed this bug")
    (tmp_path / f"{name}.py").write_text(Script(sample, symptom).script)
    monkeypatch.syspath_prepend(tmp_path)
    script = __import__(name)
    eager, again = (repr(script.observe(lambda fn: fn)) for _ in range(2))
    assert eager == again != repr(script.observe(script.compiled))


def test_a_script_takes_inputs_that_are_keywords(tmp_path, capsys):
    source = "import torch\ndef fn(x): return -x\ndef inputs(): return {'x': torch.ones(1)}\n"
    (tmp_path / "script.py").write_text(Script(Sample(source, "dynamo")).script)
    assert runpy.run_path(str(tmp_path / "script.py"))["observe"](lambda fn: fn) == -1


@pytest.mark.parametrize(
    ("compare", "setting", "takes_gradients"),
    [
        ('COMPARE = [\n    "gradients",\n]', "with its strides", True),
        ('COMPARE = ("gradients",)', "without its gradients", False),
        ('COMPARE = ["strides"]  # and not gradients', "under no_grad", False),
        ("", "with its gradients", True),
    ],
)
def test_a_script_takes_gradients_as_its_case_does(compare, setting, takes_gradients, tmp_path):
    source = f"import torch\n{compare}\ndef fn(x): return -x\ndef inputs(): return [torch.ones(1)]"
    sample = Sample(modes.in_mode(source, setting), "dynamo")
    (tmp_path / "script.py").write_text(Script(sample).script)
    output = runpy.run_path(str(tmp_path / "script.py"))["observe"](lambda fn: fn)
    assert output.requires_grad == takes_gradients


@pytest.mark.parametrize("draw", ["F.dropout(x)", "x * torch.rand(99, generator=None)"])
def test_a_script_draws_the_same_numbers_in_each_run(draw, tmp_path):
    source = "import torch\nimport torch.nn.functional as F\n"
    source += f"def fn(x): return {draw}\ndef inputs(): return [torch.ones(99)]"
    (tmp_path / "script.py").write_text(Script(Sample(source, "dynamo")).script)
    observe = runpy.run_path(str(tmp_path / "script.py"))["observe"]
    assert observe(lambda fn: fn).equal(observe(lambda fn: fn))


def test_two_failures_are_alike_whatever_their_sizes():
    refusal = "it returns, where eager raises RuntimeError: shape [{}] does not fit"
    first, second = (Symptom("raising", refusal.format(size)) for size in (3, "2, 4"))
    assert first.repeats(second) and not first.repeats(Symptom("raising", "IndexError: no dim"))
    assert not Symptom("dtype", "").repeats(Symptom("shape", ""))


def counts(**changed):
    usual = {"graphs": 1, "graph breaks": 0, "loops": 3, "vectorised loops": 2, "rewrites": 4}
    return Seen(costs=usual | {name.replace("_", " "): n for name, n in changed.items()})


@pytest.mark.parametrize(
    ("after", "words"),
    [
        (counts(rewrites=3, loops=5), None),  # the report's own rule, and a copy
        (counts(rewrites=2), "its rules"),
        (counts(loops=6), "its fusion"),
        (counts(loops=0), "the compiler"),
        (counts(graph_breaks=1), "the compiler"),
    ],
)
def test_one_rule_may_go_but_no_optimisation(after, words):
    alone = counts(rewrites=1), counts(rewrites=0)
    problem = costs.switched_off(alone, (counts(), after), may_break=False)
    assert words in problem if words else problem is None


def test_a_cost_is_said_in_figures():
    pairs = [(counts(), counts(loops=4, vectorised_loops=3)), (counts(), counts())]
    assert costs.summary(pairs) == "It has a cost: in 1 of the neighbours, loops go from 3 to 4."
    assert not costs.losses(counts().costs, counts(loops=2, vectorised_loops=1).costs)


def test_lines_are_given_in_ranges():
    assert in_ranges(("a.py", line) for line in (9, 3, 4, 5)) == ("torch/a.py, 3 to 5, 9",)
