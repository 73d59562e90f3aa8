"""A working copy with a symptom, and the moves of a search as a notebook makes them.

Each move is one of PyTorch's own tools, or Python's: a backend, a log, grep and pdb. What quotes
PyTorch is shown live, so no notebook stores it.
"""

import ast
import os
import re
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

from kitlib import patch, paths
from kitlib.errors import KitError
from kitlib.formatting import without_prefixes
from kitlib.patch import Run, WorkingCopy, warm_runs
from kitlib.patch.commands import Runner
from kitlib.patch.edits import Rewording
from kitlib.patch.installed import sources
from kitlib.workshop.drills.mistakes import functions_in
from kitlib.workshop.drills.trials import JOBS

SYMPTOM = "symptom.py"
_MOST_MATCHES = 40
_AROUND = 12  # lines that are shown on each side of one
_BOX = "max-height:28em;overflow:auto;margin:0;padding:6px 8px;white-space:pre;word-break:normal"


class ScriptRun(Run):
    """A run that displays only what is the same on every machine."""

    def __repr__(self) -> str:
        return f"{self.stdout}The script {self.fault or 'succeeded'}."


class Hunt:
    def __init__(self, copy: WorkingCopy) -> None:
        self.copy, self.folder = copy, copy.folder

    def __repr__(self) -> str:
        return f"A copy of PyTorch with a planted fault, in {self.folder.name}."

    @property
    def symptom(self) -> Any:
        from kitlib.show import source

        return source((self.folder / SYMPTOM).read_text(encoding="utf-8-sig"))

    def run(
        self,
        backend: str | None = None,
        logs: str | None = None,
        *,
        installed: bool = False,
        script: str | Path = SYMPTOM,
    ) -> Run:
        """Run a script of the copy's folder, as `TORCH_LOGS=logs python script backend` would."""
        runner = Runner.of(self.copy.origin) if installed else self.copy.runner()
        done = self._run(runner, script, backend, logs=logs, reply=_at_the_keyboard)
        self._show_stderr(done)
        return ScriptRun(done.stdout, done.stderr, done.fault, done.location)

    def grep(self, pattern: str, under: str = "torch") -> None:
        """Show the lines of Python that match a regular expression, as `grep -rn` would."""
        try:
            wanted = re.compile(pattern)
        except re.error as error:
            raise KitError(f"{pattern!r} is not a regular expression: {error}.") from error
        top = self._path(under)
        files = [self.folder / name for name in sorted(sources(self.folder / "torch"))]
        found = [
            f"{self._link(file, number)}  {escape(line.strip()[:160])}"
            for file in files
            if file.suffix == ".py" and file.is_relative_to(top)
            for number, line in enumerate(_lines(file), 1)
            if wanted.search(line)
        ]
        if len(found) > _MOST_MATCHES:
            found[_MOST_MATCHES:] = [
                f"and {len(found) - _MOST_MATCHES} more. Narrow it with under="
            ]
        _show("\n".join(found) or "No line matches.")

    def open(self, file: str, place: int | str) -> None:
        """Show a line or a function, with a link that opens the file there in JupyterLab."""
        from kitlib.show.installed import show_lines

        path = self._path(file)
        if isinstance(place, str):
            definition = _definition(path, place)
            line = definition.lineno
            first = min([line, *(each.lineno for each in definition.decorator_list)])
            last = definition.end_lineno or line
        else:
            line = _existing_line(path, place)
            first, last = max(line - _AROUND, 1), line + _AROUND
        _show(f"To edit it, open {self._link(path, line)}{escape(_whose(path, line))}")
        show_lines("\n".join(_lines(path)), first, last, "python")

    def stop(
        self,
        file: str,
        place: int | str,
        commands: Sequence[str] | None = None,
        backend: str | None = None,
        *,
        script: str | Path = SYMPTOM,
    ) -> None:
        """Run the symptom under pdb, up to a line or a function. With no commands, pdb asks."""
        path = self._path(file)
        if isinstance(place, str):
            definition = _definition(path, place)
            has_docstring = ast.get_docstring(definition) and len(definition.body) > 1
            place = definition.body[1 if has_docstring else 0].lineno
        waiting, transcript = list(commands or ()), []

        def reply(printed: str) -> str | None:
            transcript.append(printed)
            if commands is None:
                return _at_the_keyboard(self._shortened(printed))
            if not waiting:
                return None
            transcript.append(f"{waiting[0]}\n")
            return waiting.pop(0)

        stop_at = path, _existing_line(path, place)
        done = self._run(self.copy.runner(), script, backend, stop_at=stop_at, reply=reply)
        if not transcript:
            _show(f"The script never came to line {place} of {escape(file)}.")
            self._show_stderr(done)
        elif commands is not None:
            _show(escape(self._shortened("".join(transcript)).removesuffix("(Pdb) ")))

    def _run(self, runner: Runner, script: str | Path, backend: str | None, **options: Any) -> Run:
        args = [backend] if backend else []
        return warm_runs.run_script(runner, self.folder / script, args, modules=JOBS, **options)

    def _show_stderr(self, done: Run) -> None:
        if done.stderr.strip():
            _show(escape(self._shortened(without_prefixes(done.stderr))))

    def _shortened(self, text: str) -> str:
        return text.replace(f"{self.folder}/", "")

    def _path(self, name: str) -> Path:
        for path in (self.folder / name, self.folder / "torch" / name):
            if path.exists() and path.resolve().is_relative_to(self.folder):
                return path.resolve()
        raise KitError(f"The copy has no {name}. Name a file like torch/_refs/__init__.py.")

    def _link(self, file: Path, line: int) -> str:
        """JupyterLab follows a link from the notebook's folder, and counts its lines from 0."""
        target = f"{quote(os.path.relpath(file))}#line={line - 1}"
        return f'<a href="{target}">{escape(self._shortened(str(file)))}:{line}</a>'


def plant(folder: str | Path, edits: Iterable[Rewording], symptom: str) -> Hunt:
    """Make a copy whose originals hold these edits, or open the one that was made before."""
    copy = patch.new(folder, exist_ok=True, planted=edits)
    if not (copy.folder / SYMPTOM).exists():
        paths.write_whole(copy.folder / SYMPTOM, symptom)
    return Hunt(copy)


def _at_the_keyboard(printed: str) -> str | None:
    text, _, prompt = printed.rpartition("\n")
    if text:
        print(text)
    command = input(prompt)
    return None if command.strip() in ("q", "quit", "exit") else command


def _lines(file: Path) -> list[str]:
    if not file.is_file():
        raise KitError(f"{file.name} is a folder. Name a file in it.")
    return file.read_text(encoding="utf-8-sig", errors="replace").split("\n")


def _existing_line(file: Path, line: int) -> int:
    if not 1 <= line <= len(_lines(file)):
        raise KitError(f"{file.name} has no line {line}.")
    return line


def _whose(file: Path, line: int) -> str:
    """Words that name the function around a line. A file that does not parse gets none."""
    try:
        functions = list(functions_in(ast.parse("\n".join(_lines(file)))))
    except SyntaxError:
        return ""
    around = [name for name, node in functions if node.lineno <= line <= (node.end_lineno or 0)]
    return f", in {around[-1]}" if around else ""


def _definition(file: Path, function: str) -> ast.FunctionDef:
    try:
        found = list(functions_in(ast.parse("\n".join(_lines(file)))))
    except SyntaxError as error:
        raise KitError(f"{file.name}, line {error.lineno}: {error.msg}.") from error
    exact = [node for name, node in found if name == function]
    methods = {name: node for name, node in found if name.endswith(f".{function}")}
    if exact or len(methods) == 1:
        return [*methods.values(), *exact][-1]  # earlier ones of that name are overloads
    if methods:
        raise KitError(f"{file.name} has several of that name: {', '.join(methods)}.")
    raise KitError(f"{file.name} has no function called {function}.")


def _show(html: str) -> None:
    from kitlib.show.installed import show_unrecorded

    show_unrecorded(f'<pre style="{_BOX}">{html}</pre>')
