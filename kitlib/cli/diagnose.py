"""`kitlib check`, `kitlib trace` and `kitlib bisect`."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from kitlib.catalog import RELEASED_ROUTES, ROUTES
from kitlib.errors import KitError
from kitlib.paths import require_new
from kitlib.programs.files import sources

File = Annotated[
    Path, typer.Argument(metavar="FILE", help="A script, a case file, or a report in Markdown.")
]
Args = Annotated[
    list[str] | None, typer.Argument(metavar="[-- ARGS]", help="The script's own arguments.")
]
Block = Annotated[
    int | None, typer.Option(metavar="N", help="Which program, if a report has several.")
]
Unconfined = Annotated[
    bool, typer.Option("--unconfined", help="Run a report's code with your own permissions.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]


def check(
    file: File,
    args: Args = None,
    route: Annotated[
        list[str] | None,
        typer.Option(
            help=f"{', '.join(ROUTES)}. Repeat it for several.",
            show_default="a script's own; inductor and onnx-dynamo for a case",
        ),
    ] = None,
    gradients: Annotated[
        bool | None,
        typer.Option(
            help="Compare the gradients of every float argument, or none at all.",
            show_default="those of the tensors that require them",
        ),
    ] = None,
    explain: Annotated[
        bool,
        typer.Option(help="Find a failure's line, stage and suspects, and try the kit's passes."),
    ] = True,
    shrink: Annotated[
        Path | None, typer.Option(metavar="OUT.py", help="Write a short script that fails.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.md", help="Write a bug report. Nothing is sent.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(min=1, help="Seconds for each route, or each step of a script.")
    ] = 300,
    as_json: AsJson = False,
    block: Block = None,
    unconfined: Unconfined = False,
    thorough: Annotated[
        bool, typer.Option("--thorough", help="Make up further calls, and compare strides.")
    ] = False,
    seconds: Annotated[
        float, typer.Option(min=0, help="After this long, shrinking settles for the best so far.")
    ] = 600,
) -> None:
    """Compare what a program compiles or exports with eager.

    Exit 0 if they agree, 1 if they differ, and 2 if they could not be compared.
    """
    from kitlib.diagnose.servers import python_for

    require_new(shrink, report)
    source = sources.read(file, args or (), block=block, unconfined=unconfined)
    if not source.is_report:  # the server imports torch while this process does
        python_for((route or None) if source.is_case else ()).warm()
    from kitlib.diagnose import check_file, writeup

    options: dict[str, Any] = {"gradients": gradients, "explain": explain, "timeout": timeout}
    show = (lambda _: None) if as_json else _printer(route, source.is_case)
    with _spinning(as_json):
        result = check_file(source, routes=route, thorough=thorough, watch=show, **options)
    show(result.routes)
    if as_json:
        typer.echo(json.dumps(result.to_json(), indent=2))
    if shrink or report:
        for line in writeup.write_up(source, result, shrink, report, seconds=seconds, **options):
            typer.echo(line, err=True)
    if result.exit_status == 2:
        typer.echo("\n".join(result.objections), err=True)
    raise typer.Exit(result.exit_status)


@contextlib.contextmanager
def _spinning(as_json: bool) -> Iterator[None]:
    """Beside JSON, what a script prints goes to standard error."""
    from kitlib.cli.terminal import progress

    # The spinner takes over sys.stdout, which is right only if that is its own terminal.
    pipe = None if sys.stdout.isatty() else sys.stdout
    with (
        progress("Starting PyTorch"),
        contextlib.redirect_stdout(sys.stderr if as_json else pipe or sys.stdout),
    ):
        yield


def _printer(routes: list[str] | None, is_case: bool) -> Callable[[Mapping[str, Any]], None]:
    """Prints what is new in a report that only grows, so that a verdict is shown at once."""
    from kitlib.compare.routes import chosen
    from kitlib.diagnose.render.report import as_text

    # A script's routes are not known before it has run.
    width = max(map(len, ["eager", *chosen(routes)])) if is_case or routes else 0
    shown = 0

    def show(findings: Mapping[str, Any]) -> None:
        nonlocal shown
        lines = as_text(findings, width).split("\n")
        for line in lines[shown:]:
            print(line, flush=True)
        shown = len(lines)

    return show


def trace(
    file: File,
    args: Args = None,
    route: Annotated[
        str | None,
        typer.Option(
            help=", ".join(name for name in ROUTES if name != "eager"),
            show_default="a script's own, else inductor",
        ),
    ] = None,
    gradients: Annotated[bool, typer.Option("--gradients", help="Map the backward too.")] = False,
    copy: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Run it in this working copy of PyTorch.")
    ] = None,
    timeout: Annotated[float, typer.Option(min=1, help="Seconds to allow.")] = 300,
    as_json: AsJson = False,
    block: Block = None,
    unconfined: Unconfined = False,
) -> None:
    """Show which of PyTorch's functions handle each line of a program, stage by stage."""
    from kitlib.diagnose.servers import python_for

    source = sources.read(file, args or (), block=block, unconfined=unconfined)
    if not copy and not source.is_report:
        python_for([route] if route else None).warm()
    from kitlib.cli.terminal import progress
    from kitlib.diagnose import trace_file

    with progress(f"Tracing {file.name}"):
        found = trace_file(source, route=route, gradients=gradients, copy=copy, timeout=timeout)
    typer.echo(json.dumps(found.to_json(), indent=2) if as_json else repr(found))


def bisect(
    file: File,
    args: Args = None,
    route: Annotated[
        str | None,
        typer.Option(
            help=", ".join(RELEASED_ROUTES),
            show_default="a script's own; eager with expected(), else inductor",
        ),
    ] = None,
    releases: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Run exactly these releases.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Run every release.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Download without asking.")] = False,
    timeout: Annotated[float, typer.Option(min=1, help="Seconds for each release.")] = 600,
    as_json: AsJson = False,
    block: Block = None,
    unconfined: Unconfined = False,
) -> None:
    """Find the PyTorch release where a program's verdict changed."""
    if every and releases is not None:
        raise KitError("Give --releases or --all, not both.")
    from kitlib import diagnose
    from kitlib.releases import known

    listed = None if releases is None else releases.replace(",", " ").split()
    timeline = diagnose.bisect(
        sources.read(file, args or (), block=block, unconfined=unconfined),
        route=route,
        releases=known() if every else listed,
        yes=yes,
        timeout=timeout,
    )
    typer.echo(json.dumps(timeline.to_json(), indent=2) if as_json else timeline)
