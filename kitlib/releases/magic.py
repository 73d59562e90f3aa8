"""`%%on_release`: run a notebook cell in real PyTorch releases."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, cell_magic, magics_class
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring
from IPython.display import display

from kitlib.errors import KitError, Unavailable
from kitlib.releases import edits
from kitlib.releases.handed_back import HandedBack
from kitlib.releases.recordings import replay_or_run
from kitlib.releases.runner import TIMEOUT, Result
from kitlib.show import Panels

FILES = Path("on_release")  # beside the notebook, with a folder for each release


class NotRun(Unavailable):
    """A cell needs the result of an `%%on_release` cell that gave none."""


class Results(dict[str, Result]):
    """What `--into` stores. With no result at all, reading it skips the cell that reads it."""

    not_run: str | None = None  # why some release is absent

    def __missing__(self, version: str) -> Result:
        raise NotRun(self.not_run) if self.not_run else KeyError(version)

    def _checked(self) -> Any:
        if self.not_run and not self:
            raise NotRun(self.not_run)
        return super()

    def __iter__(self) -> Iterator[str]:
        return self._checked().__iter__()

    def keys(self) -> Any:
        return self._checked().keys()

    def values(self) -> Any:
        return self._checked().values()

    def items(self) -> Any:
        return self._checked().items()

    def __repr__(self) -> str:
        return super().__repr__()  # or IPython would print it by reading it


@magics_class
class ReleaseMagics(Magics):
    def __init__(self, shell: InteractiveShell | None = None, **kwargs: Any) -> None:
        super().__init__(shell, **kwargs)
        self.files = HandedBack(FILES)
        self.cell_id: str | None = None  # JupyterLab gives one, and nbclient does not
        if shell:
            shell.events.register("pre_run_cell", lambda run: setattr(self, "cell_id", run.cell_id))

    @magic_arguments()
    @argument("versions", nargs="+", help="releases, as `kitlib releases list` names them")
    @argument("--after", metavar="NAME", help="a string variable whose code runs before the cell")
    @argument("--into", metavar="NAME", help="a variable to hold the results, by version")
    @argument("--timeout", type=float, default=TIMEOUT, help="seconds for each release")
    @cell_magic
    def on_release(self, line: str, cell: str) -> None:
        """Run this cell in each release, or replay its recording, and show the results.

        Files that the cell writes come back in on_release/VERSION/.
        """
        options = parse_argstring(self.on_release, line)
        names: dict[str, Any] = self.shell.user_ns  # type: ignore[union-attr]
        source = cell
        if options.after:
            if not isinstance(names.get(options.after), str):
                unset = None if options.after in names else NameError(name=options.after)
                raise KitError(
                    f"--after needs a string variable, and {options.after} is not one."
                ) from unset
            source = f"{names[options.after]}\n{cell}"

        panels, results = {}, Results()
        for version in options.versions:
            try:
                result = replay_or_run(version, source, timeout=options.timeout)
            except Unavailable as lack:
                cause, *changes = edits.why_no_recording(source, cell, options.after)
                panels[f"not run on torch {version}"] = "\n".join([cause, *changes, f"\n{lack}"])
                results.not_run = f"This needs a result on torch {version} from above. {cause}"
                original = edits.original_result(source, cell, version)
                self.files.withdraw(version, (self.cell_id, line), original, results.not_run)
            else:
                if not result.recorded:
                    reason = (
                        f"The last run on torch {version} did not write the file that this reads."
                    )
                    original = edits.original_result(source, cell, version)
                    self.files.withdraw(version, (self.cell_id, None), original, reason)
                results[version] = result
                wrote = self.files.write(result, (self.cell_id, line))
                panels[result.origin] = "\n".join([result.text, *wrote]).strip("\n")
        if options.into:
            names[options.into] = results
        display(Panels(panels))
