"""The `kitlib` command. Argument handling only: each command imports its work when it runs."""

import sys

import typer

from kitlib.cli import bench, diagnose, releases, repro, workshop
from kitlib.errors import KitError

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
    diagnose.bisect,
    bench.bench,
    workshop.workshop,
    workshop.grade,
    workshop.doctor,
):
    app.command()(command)
app.add_typer(releases.app, name="releases")


def main() -> None:
    try:
        app(prog_name="kitlib")
    except KitError as error:
        print(f"kitlib: {error}", file=sys.stderr)
        sys.exit(2)
