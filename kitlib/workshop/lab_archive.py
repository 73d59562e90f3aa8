"""`kitlib hand-in`: one small zip of a learner's files, with a diff of each working copy."""

import dataclasses
import io
import json
import re
import zipfile
from pathlib import Path

from kitlib import patch, paths
from kitlib.errors import KitError
from kitlib.patch.installed import RECORDS, is_working_copy
from kitlib.workshop.drills.drill import is_drill, record_in
from kitlib.workshop.lab import EXERCISES, LESSONS
from kitlib.workshop.signature import LEARNER, SIGNATURE, sign

# The name of a zip from this command. A second one is numbered.
HAND_IN = re.compile(r"(?P<name>.*?) ?hand-in(?P<copy> ?\(\d+\))?\.zip")
DRILL_RECORD = ".drill.json"  # ends the name of a file with a drill's seed and the hints used
# What an operating system, Python or git leaves in a folder unasked.
LITTER = re.compile(r"\.DS_Store|__MACOSX|\._.*|Thumbs\.db|desktop\.ini|__pycache__|\.git")

# These two limits are for data files. Notebooks, modules and diffs always go in.
MAX_DATA_BYTES = 20_000_000
MAX_DATA_FILES = 1000
_WORK = (".ipynb", ".diff", ".patch", DRILL_RECORD)
_LAB = "kitlib-lab"  # the folder that `kitlib lab` makes unless it is given another


def hand_in(name: str = "", folder: str | Path = ".") -> None:
    """Zip the saved work of the lab at or around `folder`, and say what is in it and what is not.

    `name` is the learner's, and the zip carries it. An earlier zip is never replaced.
    """
    lab = _lab_at(Path(folder).expanduser().resolve())
    parcel = _Parcel(lab)
    if not any(place.endswith(_WORK) for place in parcel.contents):
        raise KitError(
            f"{lab} holds no saved notebook and no edited working copy to hand in."
            + "".join(f"\n  {line}" for line in parcel.left_out)
        )
    signature = sign(lab, name, sorted(parcel.contents))
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(SIGNATURE, signature.as_json())
        for place, content in parcel.contents.items():
            archive.writestr(place, content)
    words = re.findall(r'[^\s\\/:*?"<>|\x00-\x1f]+', signature.name[:50])
    target = paths.unused_name(lab / " ".join([*words, "hand-in.zip"]).lstrip(". "))
    paths.write_new(target, zipped.getvalue())

    print(f"Hand in {target} ({target.stat().st_size / 1000:,.0f} kB). It holds, as last saved:")
    print(*(f"  {place}" for place in signature.files), sep="\n")
    if parcel.left_out:
        print("It leaves out:", *(f"  {line}" for line in parcel.left_out), sep="\n")
    if not signature.name:
        print("It does not carry your name. To put that in, hand in again and give the name.")


def _lab_at(folder: Path) -> Path:
    """A cell runs inside exercises/, and the command is often given from above the lab."""
    if not folder.is_dir():
        raise KitError(f"{folder} is not a folder.")
    around = [each.parent for each in (folder, folder.parent) if each.name in (EXERCISES, LESSONS)]
    for lab in (folder, folder / _LAB, *around):
        if (lab / EXERCISES).is_dir():
            return lab
    if not any(folder.glob("*.ipynb")) and not any(map(is_working_copy, folder.iterdir())):
        raise KitError(f"{folder} holds no notebook. Name the folder that your work is in.")
    return folder


class _Parcel:
    """What a lab's zip is to hold, by its place in the lab, and a line on all that is left out."""

    def __init__(self, lab: Path) -> None:
        self.contents: dict[str, bytes] = {}
        self.left_out: list[str] = []
        self._lab = lab
        self._data_files: list[Path] = []
        self._copies: list[Path] = []
        self._add_folder(lab)
        self._add_data_files()
        for copy in self._copies:
            self._add_diff(copy)

    def _place(self, path: Path) -> str:
        return path.relative_to(self._lab).as_posix()

    def _leave_out(self, path: Path, why: str) -> None:
        self.left_out.append(f"{self._place(path)}, which {why}")

    def _add_folder(self, folder: Path) -> None:
        unremarkable = {".ipynb_checkpoints", LEARNER}
        if is_working_copy(folder):
            self._copies.append(folder)
            unremarkable |= {"torch", RECORDS, ".gitignore"}  # the diff stands for these
        for path in sorted(folder.iterdir()):
            if path.name in unremarkable or LITTER.fullmatch(path.name):
                continue
            try:
                if why := _why_left_out(path):
                    self._leave_out(path, why)
                elif path.is_dir():
                    self._add_folder(path)
                elif path.suffix in (*_WORK, ".py"):
                    self.contents[self._place(path)] = path.read_bytes()
                else:
                    self._data_files.append(path)
            except OSError as error:
                self._leave_out(path, f"cannot be read ({error.strerror})")

    def _add_data_files(self) -> None:
        """The smallest go in first, so that one data set cannot crowd out the learner's notes."""
        room = MAX_DATA_BYTES
        too_much: dict[Path, list[Path]] = {}  # by folder
        for count, path in enumerate(sorted(self._data_files, key=lambda p: p.stat().st_size)):
            room -= path.stat().st_size
            if room < 0 or count >= MAX_DATA_FILES:
                too_much.setdefault(path.parent, []).append(path)
                continue
            try:
                self.contents[self._place(path)] = path.read_bytes()
            except OSError as error:
                self._leave_out(path, f"cannot be read ({error.strerror})")
        limit = f"over the limit of {MAX_DATA_BYTES / 1e6:g} MB and {MAX_DATA_FILES:,} data files"
        for folder, files in too_much.items():
            if len(files) > 10:
                self.left_out.append(f"{len(files):,} files in {self._place(folder)}, {limit}")
            else:
                for path in files:
                    self._leave_out(path, f"is {limit}")

    def _add_diff(self, copy: Path) -> None:
        name = copy.name if copy == self._lab else self._place(copy)
        try:
            if is_drill(copy):
                record = dataclasses.asdict(record_in(copy))
                self.contents[name + DRILL_RECORD] = json.dumps(record, indent=1).encode()
            diff = patch.load(copy).diff().encode()
        except KitError as error:
            self._leave_out(copy, f"gives no diff: {error}")
            return
        if not diff:
            self._leave_out(copy, "has no saved edit")
            return
        if self.contents.get(f"{name}.diff", diff) != diff:  # the learner saved an older one there
            name += " (2)"
        self.contents[f"{name}.diff"] = diff


def _why_left_out(path: Path) -> str | None:
    if path.name.startswith("."):
        return "is hidden"
    if HAND_IN.fullmatch(path.name) or path.name == SIGNATURE:
        return "is from an earlier hand-in"
    if path.is_file():
        return None
    if not path.is_dir():
        return "is not a regular file"
    if path.name == LESSONS:
        return "holds the kit's solutions"
    if path.is_symlink() or path.is_mount():
        return "leads to another folder or drive"
    if (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists():
        return "is a Python environment"
    if (path / RECORDS).exists() and not is_working_copy(path):
        return "is a working copy that was never finished"
    if (path / "torch_version.py").exists():
        return "is a copy of PyTorch"
    return None
