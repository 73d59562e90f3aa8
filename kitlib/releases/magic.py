"""`%%on_release`: run a notebook cell in real PyTorch releases."""

from pathlib import Path
from typing import Any

from IPython.core.magic import Magics, cell_magic, magics_class
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring
from IPython.display import display

from kitlib.errors import KitError, Unavailable
from kitlib.releases.recordings import replay_or_run
from kitlib.releases.runner import TIMEOUT, Result
from kitlib.show import Panels

FILES = Path("on_release")  # beside the notebook, with a folder for each release


@magics_class
class ReleaseMagics(Magics):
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
        if options.after:
            if not isinstance(names.get(options.after), str):
                raise KitError(f"--after needs a string variable, and {options.after} is not one.")
            cell = f"{names[options.after]}\n{cell}"

        panels, results = {}, {}
        for version in options.versions:
            try:
                result = replay_or_run(version, cell, timeout=options.timeout)
            except Unavailable as reason:
                panels[f"not run on torch {version}"] = f"No recording is used. {reason}"
            else:
                results[version] = result
                panels[result.origin] = "\n".join([result.text, *_hand_back(result)]).strip("\n")
        if options.into:
            names[options.into] = results
        display(Panels(panels))


def _hand_back(result: Result) -> list[str]:
    targets = {FILES / result.version / name: content for name, content in result.files.items()}
    for path, content in targets.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return [f"wrote {path.as_posix()}" for path in targets]
