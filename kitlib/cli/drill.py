"""`kitlib drill`."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from kitlib.errors import kitlib_command

app = typer.Typer(
    help="Practise finding bugs: get a copy of PyTorch with a fault planted in it.",
    no_args_is_help=True,
)
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The drill's folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
_STAGES = "dynamo, decompositions, meta, passes, lowerings, codegen or onnx. By default any."
_LEVELS = "easy (one operator), medium (a small model) or hard (a gradient, or a second call)."


@app.command()
def new(
    folder: Folder,
    seed: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The same seed gives the same drill.")
    ] = None,
    stage: Annotated[str | None, typer.Option(metavar="S", help=_STAGES)] = None,
    level: Annotated[str, typer.Option(metavar="L", help=_LEVELS)] = "easy",
) -> None:
    """Make a copy of PyTorch with one fault in it, and DIR/symptom.py, which shows the fault."""
    from kitlib.cli.terminal import progress
    from kitlib.workshop import drills

    with progress("Making a drill"):
        record = drills.new(folder, seed, stage, level).record
    kit, place = kitlib_command(), shlex.quote(str(folder))
    script = shlex.quote(str(folder / "symptom.py"))
    typer.echo(
        f"{folder / 'torch'} is a copy of torch {record.torch} with one fault planted in it."
    )
    typer.echo(f"Its level is {record.level}, and its seed is {shlex.quote(record.seed)}.\n")
    typer.echo(f"To see the symptom:  {kit} patch run {place} -- python {script}")
    typer.echo(f"For a hint:  {kit} drill hint {place}")
    typer.echo(f"To have your fix judged:  {kit} drill check {place}")


@app.command()
def hint(folder: Folder) -> None:
    """Give the next hint. Only the last names the function."""
    from kitlib.workshop import drills

    typer.echo(drills.load(folder).hint())


@app.command()
def check(folder: Folder, as_json: AsJson = False) -> None:
    """Judge the copy. Exit with 0 if the fault is fixed, 1 if not, 2 if it cannot be judged."""
    from kitlib.cli.terminal import progress
    from kitlib.workshop import drills

    with progress("Checking"):
        review = drills.load(folder).check()
    typer.echo(json.dumps(review.to_json(), indent=2) if as_json else review)
    if review.fixed and not as_json:
        command = f"{kitlib_command()} drill reveal {shlex.quote(str(folder))}"
        typer.echo(f"\nTo compare your way with a short one:  {command}")
    raise typer.Exit(0 if review.fixed else 1)


@app.command()
def reveal(folder: Folder, as_json: AsJson = False) -> None:
    """Show the fault, and a short way to it with PyTorch's own tools."""
    from kitlib.cli.terminal import progress
    from kitlib.workshop import drills

    drill = drills.load(folder)
    if as_json:
        typer.echo(json.dumps(drill.answer(), indent=2))
        return
    with progress("Walking the short way"):
        text = drill.solution()
    typer.echo(text)
