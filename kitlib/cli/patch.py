"""`kitlib patch`."""

import dataclasses
import json
import shlex
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kitlib import catalog
from kitlib.errors import KitError, kitlib_command
from kitlib.formatting import wrapped
from kitlib.paths import require_new, write_new

if TYPE_CHECKING:
    from kitlib.review.verdict import Review

app = typer.Typer(
    help="Edit PyTorch's own Python with no build, and fix live bugs in it.", no_args_is_help=True
)
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The working copy.")]
Name = Annotated[
    str,
    typer.Argument(metavar="BUG", help="A name from `patch list`, a case, a script or a report."),
]
Route = Annotated[
    str | None,
    typer.Option(help="The route on which a case file fails. By default the edited files decide."),
]
Timeout = Annotated[float, typer.Option(min=1, help="Seconds for each program.")]
Also = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="A program of your own that must be right too. Repeatable."),
]
Unconfined = Annotated[
    bool, typer.Option("--unconfined", help="Run other people's code with your own permissions.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
SaveProgram = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A new file for the failing program.")
]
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
def show(
    name: Name, save: Save = None, route: Route = None, unconfined: Unconfined = False
) -> None:
    """Show a bug's report. --save writes its program as a script."""
    from kitlib.cli.terminal import progress
    from kitlib.workshop.challenges import challenge

    require_new(save)
    with progress("Running the program"):
        report = challenge(name, route, unconfined=unconfined).report
    typer.echo(f"{report}\n")
    kit, bug = f"{kitlib_command()} patch", _as_typed(name, route, unconfined)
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
    unconfined: Unconfined = False,
) -> None:
    """Show a hint. They narrow from the stage to the file and the function."""
    from kitlib.cli.terminal import progress
    from kitlib.workshop.challenges import challenge

    chosen = challenge(name, route, unconfined=unconfined)
    with progress("Looking for the cause"):
        text = chosen.hint(number)
    typer.echo(repr(text))
    if number < len(chosen.hints):
        bug = _as_typed(name, route, unconfined)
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
    also: Also = None,
    as_json: AsJson = False,
    save: SaveProgram = None,
    timeout: Timeout = 60,
    unconfined: Unconfined = False,
) -> None:
    """Judge the copy. Exit with 0 if the bug is fixed, 1 if not, 2 if it cannot be judged."""
    from kitlib import patch
    from kitlib.cli.terminal import progress
    from kitlib.programs.files import sources
    from kitlib.workshop.challenges import challenge
    from kitlib.workshop.challenges.saved_diffs import check_in_a_sandbox

    require_new(save)
    is_confined = Path(name).is_file() and sources.read(name).is_report and not unconfined
    with progress("Checking"), tempfile.TemporaryDirectory(prefix="kitlib-") as scratch:
        if is_confined:
            if not (edits := patch.load(folder).diff()):
                raise KitError(f"No saved edit was found in {folder}. Is the file saved?")
            write_new(saved := Path(scratch, "yours.diff"), edits)
            result = check_in_a_sandbox(name, saved, route=route, also=also or (), timeout=timeout)
        else:
            chosen = challenge(name, route, unconfined=unconfined)
            result = chosen.check(folder, also=also or (), timeout=timeout)
    _show_verdict(result, name, as_json, save)
    if result.fixed and result.alive and not as_json:
        words = f"{shlex.quote(str(folder))} {_as_typed(name, route, unconfined)}"
        words += "".join(f" --also {shlex.quote(str(each))}" for each in also or ())
        typer.echo(f"\nFor a test and a pull request:  {kitlib_command()} patch hand-over {words}")
    raise typer.Exit(0 if result.fixed else 1)


@app.command()
def review(
    file: Annotated[Path, typer.Argument(metavar="DIFF", help="A pull request's saved diff.")],
    name: Name,
    route: Route = None,
    also: Also = None,
    as_json: AsJson = False,
    save: SaveProgram = None,
    timeout: Timeout = 60,
    unconfined: Unconfined = False,
) -> None:
    """Judge someone else's diff in a sandbox, and find a counterexample. It exits as check does."""
    from kitlib.cli.terminal import progress
    from kitlib.workshop.challenges.saved_diffs import check_diff, check_in_a_sandbox

    require_new(save)
    judge = check_diff if unconfined else check_in_a_sandbox
    with progress("Checking"):
        result = judge(name, file, route=route, also=also or (), timeout=timeout)
    if result.failed == "diff":
        advice = "A diff for `main` may need fitting to your release by hand, in a working copy."
        raise KitError(f"{result.reason.rstrip('.')}. {advice}")
    reason = result.reason.replace("This is your patch to", f"{file.name} changes")
    _show_verdict(dataclasses.replace(result, reason=reason), name, as_json, save)
    raise typer.Exit(0 if result.fixed else 1)


def _show_verdict(result: "Review", name: str, as_json: bool, save: Path | None) -> None:
    # A challenge that this torch has fixed is still judged, for what the patch may break.
    if not result.alive and name not in [each.name for each in catalog.CHALLENGES]:
        raise KitError(result.reason)
    typer.echo(json.dumps(result.to_json(), indent=2) if as_json else result)
    if result.program and save:
        write_new(save, result.program.script)
    elif result.program and not as_json:
        typer.echo("\nAdd --save FILE to get that program as a script.")


@app.command("hand-over")
def hand_over(
    folder: Folder,
    name: Name,
    out: Annotated[
        Path | None, typer.Argument(metavar="[FOLDER]", help="New. BUG-pull-request by default.")
    ] = None,
    route: Route = None,
    also: Also = None,
    new_files: Annotated[
        bool, typer.Option("--new-files", help="The files that the patch adds belong to it.")
    ] = False,
    timeout: Timeout = 60,
    unconfined: Unconfined = False,
) -> None:
    """After a pass, write the diff, a regression test and a draft. Nothing is sent."""
    from kitlib.cli.terminal import progress
    from kitlib.workshop.challenges import challenge

    with progress("Checking"):
        result = challenge(name, route, unconfined=unconfined).hand_over(
            folder, out, also=also or (), new_files=new_files, timeout=timeout
        )
    typer.echo(result)
    raise typer.Exit(0 if result.fixed else 1)


@app.command()
def upstream(
    name: Name,
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Your working copy, if you have one.")
    ] = None,
    route: Route = None,
    yes: Annotated[bool, typer.Option("--yes", help="Download without asking.")] = False,
    index_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Another index, such as the nightly one.")
    ] = None,
    python: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Use the torch of this environment.")
    ] = None,
    answer: Annotated[
        bool, typer.Option("--answer", help="If it is fixed, show how the suspects changed.")
    ] = False,
    checkout: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Try your diff on this PyTorch checkout.")
    ] = None,
    also: Also = None,
    save: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A new file for the diff that adds the test."),
    ] = None,
    unconfined: Unconfined = False,
) -> None:
    """Try the bug on a newer torch. Exit with 0 if it is still there, 1 if fixed, 2 if unknown."""
    from kitlib import patch
    from kitlib.cli.terminal import progress
    from kitlib.review.upstream.checkout import require_checkout, whether_it_applies
    from kitlib.review.upstream.newer_torch import Offer
    from kitlib.workshop.challenges import challenge

    require_new(save)
    if checkout:
        require_checkout(checkout)
        if not (folder and patch.load(folder).changed()):
            raise KitError("--checkout needs your working copy too, with a saved edit in it.")
    elif save or also:
        raise KitError("--save and --also are for the test that --checkout offers.")
    chosen = challenge(name, route, unconfined=unconfined)
    can_agree = yes or sys.stdin.isatty()  # if not, the news will be what it would download
    if can_agree and not python and (offer := Offer.newest(index_url)).needs_a_download:
        typer.echo(wrapped(offer.notice))
        yes = yes or typer.confirm("Download it?")
    with progress("Trying the case"):
        news = chosen.news(folder, download=yes, index_url=index_url, python=python, answer=answer)
    typer.echo(news)
    if checkout and folder:
        typer.echo(wrapped(whether_it_applies(patch.load(folder).diff(), checkout)))
        with progress("Writing the test"):
            test = chosen.test_diff(folder, checkout, also=also or ())
        if save:
            write_new(save, test)
            typer.echo(f"{save} adds the test to the checkout, with `git apply`.")
        else:
            typer.echo(f"This second diff adds the test. --save FILE writes it.\n\n{test}")
    raise typer.Exit({"alive": 0, "fixed": 1, "unknown": 2}[news.state])


def _as_typed(name: str, route: str | None, unconfined: bool) -> str:
    words = [name, "--route", route] if route else [name]
    return shlex.join([*words, "--unconfined"] if unconfined else words)
