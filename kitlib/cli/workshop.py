"""`kitlib lab`, `workshop`, `site` and `doctor`."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

LAB_FOLDER = "kitlib-lab"


def lab(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DIR] [-- JUPYTER ARGS]",
            help=f"The working folder is {LAB_FOLDER} by default.",
        ),
    ] = None,
) -> None:
    """Open your own copy of the notebooks in JupyterLab."""
    from kitlib.workshop import lab

    jupyter_args = list(words or [])
    named = jupyter_args and not jupyter_args[0].startswith("-")
    folder = Path(jupyter_args.pop(0) if named else LAB_FOLDER)
    _mention_outdated(lab.prepare(folder))
    typer.echo(f"Your notebooks are in {folder}. Press Ctrl-C to stop JupyterLab.")
    os.execve(sys.executable, lab.command(folder, jupyter_args), lab.environment())


def workshop(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    solutions: Annotated[
        bool, typer.Option("--solutions", help="Keep the solutions and outputs.")
    ] = False,
    install_from: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="For Colab: start each notebook with a cell that installs this wheel or git+ URL.",
        ),
    ] = None,
) -> None:
    """Write the student notebooks into a folder. Nothing is overwritten."""
    from kitlib.workshop.publish import pack

    written = pack.write(folder, solutions=solutions, install_from=install_from)
    typer.echo(f"Wrote {len(written.new)} notebooks into {folder}.")
    if written.kept:
        typer.echo(f"Left {len(written.kept)} that were already there as they are.")
    _mention_outdated(written.outdated)


def site(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write the lessons into a folder as web pages and as slides."""
    from kitlib.workshop.publish import site

    site.build(folder)
    typer.echo(f"Open {folder / 'index.html'}. The pages and the slides need no network.")


def doctor(
    warm: Annotated[bool, typer.Option("--warm", help="Also build every cache.")] = False,
) -> None:
    """Try what the lessons need, and say how to fix what fails."""
    from kitlib.cli.terminal import progress
    from kitlib.workshop import doctor

    healthy = True
    for probe in (*doctor.PROBES, *(doctor.WARMERS if warm else ())):
        with progress(probe.name):
            finding = doctor.examine(probe)
        typer.echo(finding)
        healthy &= finding.problem is None or finding.skipped
    raise typer.Exit(0 if healthy else 1)


def _mention_outdated(copies: Sequence[Path]) -> None:
    for copy in copies:
        typer.echo(f"{copy} is older than the installed kit. Rename it to get the new one too.")
