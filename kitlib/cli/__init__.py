"""The `kitlib` command. Argument handling only: each command imports its work when it runs."""

import signal
import sys

import typer

from kitlib.cli import (
    bench,
    cache,
    diagnose,
    drill,
    grading,
    passes,
    patch,
    releases,
    repro,
    workshop,
)
from kitlib.errors import USE_WSL, KitError, why_unavailable

app = typer.Typer(
    help="Learn PyTorch's internals through five real bugs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # importing Rich would double the time that --help takes
)
for command in (
    workshop.lab,
    repro.repro,
    diagnose.check,
    diagnose.trace,
    diagnose.bisect,
    passes.passes,
    bench.bench,
    workshop.workshop,
    workshop.site,
    grading.hand_in,
    grading.grade,
    workshop.doctor,
):
    app.command()(command)
app.add_typer(drill.app, name="drill")
app.add_typer(patch.app, name="patch")
app.add_typer(releases.app, name="releases")
app.add_typer(cache.app, name="cache")


@app.callback()
def _send_windows_to_wsl(context: typer.Context) -> None:
    # These two only write files. The others build C++, fork, or replace their own process.
    if sys.platform == "win32" and context.invoked_subcommand not in ("workshop", "site"):
        raise KitError(USE_WSL)


def main() -> None:
    try:
        app(prog_name="kitlib")
    except SystemExit as stop:
        if stop.code == 128 + signal.SIGINT:  # how Typer ends on Ctrl-C, without a word
            print("\nkitlib: interrupted.", file=sys.stderr)
        raise
    except Exception as error:
        reason = str(error) if isinstance(error, KitError | OSError) else why_unavailable(error)
        if reason is None:
            raise
        print(f"kitlib: {reason}", file=sys.stderr)
        sys.exit(2)
