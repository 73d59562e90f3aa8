"""The files that `%%on_release` cells leave beside the notebook."""

import contextlib
from pathlib import Path

from kitlib import paths
from kitlib.errors import causes
from kitlib.releases.runner import Result

Writer = tuple[str | None, str | None]  # a cell's id, and its first line, which stands in for one


class HandedBack:
    """Keeps an edited cell's old files from being shown as its new result."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._ledger = folder / ".written"  # a digest of each file, which outlasts the kernel
        self.written: dict[Path, tuple[Writer, bytes]] = {}
        self.absent: dict[Path, str] = {}  # why a file, or all of a release's, are not there

    def write(self, result: Result, writer: Writer) -> list[str]:
        """Write a result's files, and return a line about each."""
        self.absent.pop(self.folder / result.version, None)
        lines = []
        for path, content in self._targets(result).items():
            if path.is_file() and (old := path.read_bytes()) != content and not self._wrote(old):
                kept = path.rename(paths.unused_name(path.with_stem(f"{path.stem} (yours)")))
                lines.append(f"kept your edited {path.name} as {kept.as_posix()}")
            path.parent.mkdir(parents=True, exist_ok=True)
            with self._ledger.open("a", encoding="utf-8") as ledger:
                print(paths.digest(content), file=ledger)
            paths.write_whole(path, content)
            self.written[path] = writer, content
            self.absent.pop(path, None)
            lines.append(f"wrote {path.as_posix()}")
        return lines

    def withdraw(self, version: str, writer: Writer, original: Result | None, reason: str) -> None:
        """Delete what this cell wrote before, in this kernel or as the recording `original`."""
        cell_id, line = writer
        stale = self._targets(original) if original else {}
        for path, ((its_id, its_line), content) in self.written.items():
            if not path.is_relative_to(self.folder / version):
                continue
            if its_id == cell_id and (cell_id or (its_line == line and not original)):
                stale[path] = content
            elif its_id != cell_id:
                stale.pop(path, None)  # this cell is a copy, and the lesson's own still stands
        self.absent |= dict.fromkeys([*stale, self.folder / version], reason)
        for path, content in stale.items():
            with contextlib.suppress(FileNotFoundError):
                if path.read_bytes() == content:  # anything else is the learner's own work
                    path.unlink()

    def why_absent(self, error: BaseException) -> str | None:
        """The reason, if `error` names a file that a cell should have written."""
        said = " ".join(map(str, causes(error)))
        return next((why for path, why in self.absent.items() if str(path) in said), None)

    def _wrote(self, content: bytes) -> bool:
        """Whether any cell ever wrote this. If none did, it is the learner's own work."""
        return self._ledger.exists() and paths.digest(content) in self._ledger.read_text("utf-8")

    def _targets(self, result: Result) -> dict[Path, bytes]:
        return {self.folder / result.version / name: data for name, data in result.files.items()}
