"""What a review reads in a patch, and the variants that it then looks for. Nothing is compiled."""

import sys
import types

import pytest

from kitlib import process
from kitlib.programs.files.samples import Sample
from kitlib.review import jobs
from kitlib.review.changes import Changes
from kitlib.review.jobs import probes
from kitlib.review.jobs.eager import loaded
from kitlib.review.search import one_way_conditions
from kitlib.review.seen import Watch
from tests.review.test_programs import case

OLD = """\
SERVED = ("amax", "amin")


def shrink(rows, columns, name):
    if name is None:
        return 0
    if rows == 1 or not (columns > 1 and name in SERVED):
        return rows * columns
    return -1 if rows > 9 else -2


class Window:
    def start(self, items):
        return items[-self.size.get() :]

    def add(self, items, size):
        return items[slice(-size, None)]


def elsewhere(size):
    return -size
"""
NEW = OLD.replace(
    "        return rows * columns",
    "        if rows == 1:\n            return columns\n        return rows * columns",
)


def changes(new):
    return Changes.of({"torch/shapes.py": (OLD, new)})


def test_each_part_of_each_condition_has_its_bearing():
    assert [(each.text, each.bearing.name) for each in changes(NEW).conditions] == [
        ("rows == 1", "ADDED"),
        ("rows == 1", "ENCLOSING"),
        ("columns > 1", "ENCLOSING"),
        ("name in SERVED", "ENCLOSING"),
        ("name is None", "EARLIER_EXIT"),
        ("rows > 9", "OTHER"),
    ]
    assert changes(NEW).named_sets == [("amax", "amin")]


def test_a_deletion_is_guarded_too():
    deleted = changes(OLD.replace("    if name is None:\n        return 0\n", ""))
    assert deleted.functions == {("shapes.py", "shrink")} and deleted.conditions


def test_a_comment_is_no_change():
    assert changes(OLD.replace("    if name is", "    # Why.\n    if name is")) == Changes()


def test_the_same_mistake_is_found_in_its_class_only():
    found = changes(OLD.replace("items[-self.size.get() :]", "items[::-1][: self.size.get()]"))
    assert found.nearby == ["`-size` at torch/shapes.py, line 17"]
    assert found.functions_nearby == {("shapes.py", "Window.add")}


def test_probes_report_each_way_and_change_no_result(tmp_path, monkeypatch):
    (file := tmp_path / "shapes.py").write_text(NEW)
    module = types.ModuleType("torch.shapes")
    module.__file__ = str(file)
    exec(compile(NEW, str(file), "exec"), vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setattr(probes, "path_of", lambda name: file)
    monkeypatch.setattr(probes.gc, "freeze", lambda: None)
    watch, shrink = (
        Watch(frozenset(changes(NEW).lines), tuple(changes(NEW).conditions)),
        module.shrink,
    )
    probes.install(watch)
    with probes.listening() as heard:
        assert [shrink(1, 5, "amax"), shrink(2, 5, "amax")] == [5, -2]
    assert heard["reached"] == {("shapes.py", 8), ("shapes.py", 9)}
    assert [(x.text, way) for x, way in one_way_conditions(watch, heard["ways"])] == [
        ("rows == 1", True),
        ("columns > 1", True),
        ("name in SERVED", True),
        ("name is None", False),
    ]


@pytest.fixture
def in_this_process(monkeypatch):
    monkeypatch.setattr(process, "send", lambda item: None)


def shapes_of(sample):
    return [list(x.shape) for x in loaded(sample).args]


def test_two_changes_of_size_reach_the_second_half_of_a_condition(in_this_process):
    report = case("int8_bmm_dtype", "inductor")
    (firsts,) = jobs.vary_towards(report, "mat1.get_size()[1] == 1", 16, [])
    start = next(x for x in firsts if shapes_of(x) == [[2, 2, 3], [2, 3, 4]])
    (seconds,) = jobs.vary_towards(start, "mat2.get_size()[2] == 1", 16, [])
    assert [[2, 2, 3], [2, 3, 1]] in map(shapes_of, seconds)


def test_the_constants_of_a_condition_are_tried(in_this_process):
    report = case("mask_uint8_min", "inductor")
    (found,) = jobs.vary_towards(report, "x.get_size()[0] < 100", 4, [])
    assert [101] in [shapes_of(each)[0] for each in found]
    (found,) = jobs.vary_towards(report, "dtype != torch.int16", 4, [])
    assert "torch.int16" in found[0].source


def test_the_other_members_of_a_set_are_tried(in_this_process):
    source = "import torch\nfn = lambda x: x.amax()\ninputs = lambda: [torch.ones(2)]\n"
    (found,) = jobs.vary_members(Sample(source, "inductor"), [("amax", "amin", "nope")], 9, [])
    assert [each.source for each in found] == [source.replace("amax", "amin")]
