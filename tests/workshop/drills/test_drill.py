"""Whole drills, in copies of the installed torch."""

import dataclasses
import json
import re
from pathlib import Path

import pytest

from kitlib.errors import KitError, Unavailable
from kitlib.patch import Edit, installed
from kitlib.patch.commands import Runner
from kitlib.workshop import drills
from kitlib.workshop.drills import index, selection
from tests.command import kitlib


def drill_with(monkeypatch, folder, stage, function):
    """A drill whose fault is in this function."""
    faults = [x for x in index.known_faults() if (x.stage, x.function) == (stage, function)]
    monkeypatch.setattr(selection, "known_faults", lambda: faults)
    drill = drills.new(folder, "a test", stage)
    if drill.fault.function != function:
        pytest.skip(f"this torch has changed {function}")
    return drill


def fix(drill):
    (drill.folder / "fix.diff").write_text(drill.answer()["fix"], encoding="utf-8")
    drill.copy.apply(drill.folder / "fix.diff")


def test_bad_arguments_are_refused_before_any_work(tmp_path):
    with pytest.raises(KitError, match="Choose from: dynamo"):
        drills.new(tmp_path / "drill", stage="linker")
    with pytest.raises(KitError, match="Choose from: easy"):
        drills.new(tmp_path / "drill", level="impossible")
    (tmp_path / "mine.txt").touch()
    with pytest.raises(KitError, match="exists already"):
        drills.new(tmp_path)
    with pytest.raises(KitError, match="drills 1 to 12"):
        drills.from_series("Ada", 13, tmp_path)
    done = kitlib("drill", "check", tmp_path)
    assert done.returncode == 2 and "is not a drill" in done.stderr
    assert [each.name for each in tmp_path.iterdir()] == ["mine.txt"]


def test_a_handed_in_fault_comes_first_however_the_index_has_grown():
    own = [each for each in index.known_faults() if each.stage == "meta"]
    for fault in own[:3]:
        assert next(selection._candidates(None, "Ada", ["meta"], fault.fingerprint)) == fault


@pytest.mark.slow
def test_a_drill_from_its_symptom_to_its_record(tmp_path, monkeypatch):
    drill = drill_with(monkeypatch, tmp_path / "my drill", "meta", "pooling_output_shape_pad_lr")
    assert drill.copy.diff() == ""
    for file in (drill.folder / ".kitlib").glob("*.json"):
        assert drill.fault.function not in file.read_text()
    assert not drill.run().ok and drill.run(installed=True).ok
    assert drill.check().failed == "reported"
    assert drill.hint().startswith("Hint 1 of 5") and drill.hint().startswith("Hint 2 of 5")

    # Right for the symptom's own sizes only.
    mistake, true = drill.mistake(), Path(drill.copy.origin.folder, drill.fault.file).read_text()
    shape = re.search(r"cpu: .*?\[(.*?)\]", drill.run().stdout)[1]
    sizes = re.search(r"\[(.*?)\]", drill.fault.example().arguments()[0])[1]
    whole = re.search(rf"(?s)def {mistake.function}\(.*?\n\n\n", true)[0]
    narrow = f"{whole.replace(mistake.function, 'only_here')}planted = {mistake.function}\n"
    narrow += (
        f"{mistake.function} = lambda n, *a: (only_here if n in [{sizes}] else planted)(n, *a)"
    )
    with (drill.folder / "torch" / mistake.file).open("a") as file:
        file.write(f"\n\n{narrow}\n")
    assert f"meta: (torch.Size([{shape}])" in drill.run().stdout
    assert drill.check().failed == "relative"
    assert not drill.run(script="failing.py").ok

    drill.copy.undo(mistake.file)
    fix(drill)
    assert drill.check().fixed
    assert (drill.record.hints, drill.record.revealed, drill.record.solved) == (2, True, True)
    assert re.search(r"meta +1 +- +-", drills.solved(tmp_path))
    assert mistake.function in drill.solution()
    with pytest.raises(Unavailable, match=r"made with torch 1\.0"):
        drills.remake(tmp_path / "again", dataclasses.asdict(drill.record) | {"torch": "1.0"})


@pytest.mark.slow
def test_switching_the_compiler_off_is_no_fix(tmp_path, monkeypatch):
    drill = drill_with(monkeypatch, tmp_path / "drill", "dynamo", "RangeVariable.range_length")
    giving_up = 'unimplemented(gb_type="range", context="", explanation="", hints=[])'
    drill.copy.edit(Edit(drill.fault.file, "range_length", "lo = ", giving_up))
    assert drill.run().ok
    review = drill.check()
    assert review.failed == "canary" and "switched off" in review.reason


@pytest.mark.slow
def test_with_no_index_a_fault_is_searched_for(monkeypatch):
    monkeypatch.setattr(selection, "known_faults", list)
    first, again = (
        selection.select(Runner.of(installed.find()), "3", "meta", "easy") for _ in range(2)
    )
    assert first == again and first.fault.stage == "meta"


@pytest.mark.slow
def test_the_commands(tmp_path):
    folder = tmp_path / "drill"
    assert kitlib("drill", "new", folder, "--seed", "Ada", "--stage", "onnx").returncode == 0
    assert kitlib("patch", "run", folder, "--", "python", folder / "symptom.py").returncode == 1
    assert kitlib("drill", "check", folder).returncode == 1
    assert "Hint 1 of 5" in kitlib("drill", "hint", folder).stdout
    answer = json.loads(kitlib("drill", "reveal", folder, "--json").stdout)
    assert (folder / "torch" / answer["file"]).is_file() and answer["line"] > 0
    fix(drills.load(folder))
    assert kitlib("drill", "check", folder).returncode == 0
    assert answer["function"] in kitlib("drill", "reveal", folder).stdout
