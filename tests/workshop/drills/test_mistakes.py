"""The rules, the programs and the index. Nothing here starts PyTorch."""

import ast
import textwrap

import pytest

from kitlib.workshop.drills import index, mistakes, selection
from kitlib.workshop.drills.hints import hints_for
from kitlib.workshop.drills.mistakes import mistakes_in
from kitlib.workshop.drills.stages import LEVELS, STAGES
from kitlib.workshop.drills.symptoms import SymptomScript
from kitlib.workshop.drills.templates import templates


def function(body):
    return f"def f(x, café):\n{textwrap.indent(body, '    ')}\n"


def changed(body):
    source = function(body)
    return {each.applied_to(source): each.kind for each in mistakes_in("f.py", source)}


@pytest.mark.parametrize(
    ("right", "wrong", "kind"),
    [
        ("return a and (b or c) and d", "return a and d", mistakes.CONDITION),
        ("# Wrap it.\nif x < 0:\n    x += n\n\nreturn x", "return x", mistakes.CONDITION),
        ("return sorted(x)", "return x", mistakes.ORDER),
        ("return g(dim1, dim2)", "return g(dim2, dim1)", mistakes.ORDER),
        ("x = x.to(dtype)\nreturn x", "return x", mistakes.CAST),
        ("return g(x, dim)", "return g(x, -1)", mistakes.DIM),
        ("return stride[1]", "return stride[0]", mistakes.DIM),
        ("return g(x, alpha=alpha, out=out)", "return g(x, out=out)", mistakes.KEYWORD),
        ("return (n + 1) // 2", "return n // 2", mistakes.OFF_BY_ONE),
        ("return g(n + 1)", "return g(n)", mistakes.OFF_BY_ONE),
        ('return f"{x} < {n}"', 'return f"{x} <= {n}"', mistakes.OFF_BY_ONE),
        ("return x + offset", "return x", mistakes.STEP),
        ("return pad_h, x - pad_w", "return pad_h, x - pad_h", mistakes.TWIN),
    ],
)
def test_each_rule_leaves_tidy_code(right, wrong, kind):
    assert changed(right).get(function(wrong)) == kind


def test_checks_and_messages_are_left_alone():
    assert changed("assert x < n\nif n + 1 > n:\n    raise E(x - 1)\ntorch._check(x < n)") == {}


def test_a_mark_survives_other_edits_and_tells_repeats_apart():
    source = function("return g(n + 1, n + 1)")
    marks = [each.mark for each in mistakes_in("f.py", source)]
    assert len(set(marks)) == len(marks) == 2
    assert [each.mark for each in mistakes_in("f.py", f"import os\n\n\n{source}")] == marks


def test_every_call_of_every_template_is_a_script():
    for template in templates().values():
        assert set(template.stages) <= set(STAGES)
        for choices in template.searched():
            ast.parse(SymptomScript((template.example(choices),), "eager").script())


def test_the_index_is_wide_enough():
    faults = index.known_faults()
    assert len({(each.file, each.mark) for each in faults}) == len(faults) >= 200
    assert len({(each.file, each.function) for each in faults}) >= 60
    assert {each.stage for each in faults} == set(STAGES)


@pytest.mark.parametrize("level", LEVELS)
def test_no_symptom_names_the_kit_and_only_the_last_hint_names_the_function(level):
    for fault in index.known_faults()[::7]:
        symptom = selection.symptom_of(fault, level, "seed", 0, "inductor")
        ast.parse(symptom.script())
        assert "kitlib" not in symptom.script()
        mistake = mistakes.Mistake(fault.file, fault.function, mistakes.DIM, "", 1, 1, 0, 0, b"")
        *early, last = hints_for(fault, mistake, symptom)
        assert f"`{fault.function}`" in last
        assert not any(f"`{fault.function}`" in each for each in early)
