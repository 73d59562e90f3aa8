"""`kitlib patch`."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from kitlib.errors import KitError, kitlib_command
from kitlib.paths import require_new, write_new

app = typer.Typer(
    help="Edit PyTorch's own Python with no build, and fix live bugs in it.", no_args_is_help=True
)
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The working copy.")]
Name = Annotated[
    str, typer.Argument(metavar="BUG", help="A name from `kitlib patch list`, or a case file.")
]
Route = Annotated[
    str | None,
    typer.Option(help="The route on which a case file fails. By default the edited files decide."),
]
Timeout = Annotated[float, typer.Option(min=1, help="Seconds for each program.")]
Save = Annotated[Path | None, typer.Option(metavar="FILE", help="Write to this new file.")]


@app.command()
def new(folder: Folder) -> None:
    """Make an editable copy of the installed torch."""
    from kitlib import patch

    copy = patch.new(folder)
    typer.echo(f"{folder / 'torch'} is your own copy of torch {copy.origin.version} to edit.")


@app.command()
def run(
    folder: Folder,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    timeout: Annotated[
        float | None, typer.Option(min=1, help="Stop after so many seconds, and say where it was.")
    ] = None,
) -> None:
    """Run a command with the copy's torch, and exit as it does."""
    from kitlib import patch

    runner = patch.load(folder).runner()
    if timeout is None:
        runner.become(command)
    done = runner.run(command, timeout=timeout)
    sys.stdout.write(done.stdout)
    sys.stderr.write(done.stderr if done.ok else f"{done.stderr}kitlib: {done.summary}\n")
    raise typer.Exit(0 if done.ok else 1)


@app.command()
def diff(folder: Folder, save: Save = None) -> None:
    """Show the edits, as a diff for `git apply` in a PyTorch checkout."""
    from kitlib import patch

    require_new(save)
    copy = patch.load(folder)
    if mismatch := copy.mismatch():
        typer.echo(mismatch, err=True)
    text = copy.diff()
    if added := copy.added():
        advice = "`kitlib patch undo` takes a stray one out."
        typer.echo(
            f"These files are new, and in the diff whole: {', '.join(added)}. {advice}", err=True
        )
    if not text:
        typer.echo("No file has been edited.", err=True)
    elif save:
        write_new(save, text)
    else:
        sys.stdout.buffer.write(text.encode())


@app.command()
def apply(folder: Folder, file: Annotated[Path, typer.Argument(metavar="DIFF")]) -> None:
    """Apply a saved diff: all of it that lies under torch/, or nothing."""
    from kitlib import patch

    copy = patch.load(folder)
    copy.apply(file)
    typer.echo(copy)


@app.command()
def undo(folder: Folder, file: Annotated[Path, typer.Argument(metavar="FILE")]) -> None:
    """Put one file back as it was."""
    from kitlib import patch

    kept = patch.load(folder).undo(file)
    typer.echo(f"Undone. The edits are kept in {kept}." if kept else f"{file} was not edited.")


@app.command("list")
def list_challenges(
    run: Annotated[
        bool, typer.Option("--run", help="Run the programs, instead of using shipped verdicts.")
    ] = False,
) -> None:
    """Show the challenges, and every other case that the installed torch gets wrong."""
    from kitlib.cli.terminal import progress
    from kitlib.workshop.challenges import live_bugs

    with progress("Running the cases"):
        listing = live_bugs(run=run)
    typer.echo(listing)


@app.command()
def show(name: Name, save: Save = None, route: Route = None) -> None:
    """Show a bug's report. --save writes its program as a script."""
    from kitlib.cli.terminal import progress
    from kitlib.workshop.challenges import challenge

    require_new(save)
    with progress("Running the program"):
        report = challenge(name, route).report
    typer.echo(f"{report}\n")
    kit, bug = f"{kitlib_command()} patch", _as_typed(name, route)
    if save:
        write_new(save, report.program.script)
        typer.echo(f"To run it:  {kit} run DIR -- python {shlex.quote(str(save))}")
    else:
        typer.echo(f"To get it as a script:  {kit} show {bug} --save repro.py")
    typer.echo(f"To get a PyTorch to edit:  {kit} new DIR")
    typer.echo(f"To have your fix judged:  {kit} check DIR {bug}")
    typer.echo(f"For a hint:  {kit} hint {bug}")


@app.command()
def hint(
    name: Name,
    number: Annotated[int, typer.Argument(metavar="[NUMBER]")] = 1,
    route: Route = None,
) -> None:
    """Show a hint. They narrow from the stage to the file and the function."""
    from kitlib.cli.terminal import progress
    from kitlib.workshop.challenges import challenge

    chosen = challenge(name, route)
    with progress("Looking for the cause"):
        text = chosen.hint(number)
    typer.echo(repr(text))
    if number < len(chosen.hints):
        bug = _as_typed(name, route)
        typer.echo(f"\nFor the next one:  {kitlib_command()} patch hint {bug} {number + 1}")


@app.command()
def solution(name: Name) -> None:
    """Show a challenge's model patch."""
    from kitlib.workshop.challenges import challenge

    typer.echo(challenge(name).solution())


@app.command()
def check(
    folder: Folder,
    name: Name,
    route: Route = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new file for the failing program.")
    ] = None,
    timeout: Timeout = 60,
) -> None:
    """Judge the copy. Exit with 0 if the bug is fixed, 1 if not, 2 if it cannot be judged."""
    from kitlib.cli.terminal import progress
    from kitlib.workshop.challenges import challenge

    require_new(save)
    chosen = challenge(name, route)
    with progress("Checking"):
        result = chosen.check(folder, timeout=timeout)
    if not (result.alive or chosen.model_patch):
        raise KitError(result.reason)
    typer.echo(json.dumps(result.to_json(), indent=2) if as_json else result)
    if result.program and save:
        write_new(save, result.program.script)
    elif result.program and not as_json:
        typer.echo("\nAdd --save FILE to get that program as a script.")
    elif result.fixed and result.alive and not as_json:
        words = f"{shlex.quote(str(folder))} {_as_typed(name, route)}"
        typer.echo(f"\nFor a test and a pull request:  {kitlib_command()} patch hand-over {words}")
    raise typer.Exit(0 if result.fixed else 1)


@app.command("hand-over")
def hand_over(
    folder: Folder,
    name: Name,
    out: Annotated[
        Path | None, typer.Argument(metavar="[FOLDER]", help="New. BUG-pull-request by default.")
    ] = None,
    route: Route = None,
    new_files: Annotated[
        bool, typer.Option("--new-files", help="The files that the patch adds belong to it.")
    ] = False,
    timeout: Timeout = 60,
) -> None:
    """After a pass, write the diff, a regression test and a draft. Nothing is sent."""
    from kitlib.cli.terminal import progress
    from kitlib.workshop.challenges import challenge

    with progress("Checking"):
        result = challenge(name, route).hand_over(folder, out, new_files=new_files, timeout=timeout)
    typer.echo(result)
    raise typer.Exit(0 if result.fixed else 1)


def _as_typed(name: str, route: str | None) -> str:
    return shlex.join([name, *(["--route", route] if route else [])])
