"""`kitlib releases`."""

from typing import Annotated

import typer

app = typer.Typer(help="Keep real PyTorch releases in the cache folder.", no_args_is_help=True)
Versions = Annotated[list[str], typer.Argument(metavar="VERSION...")]


@app.command("list")
def list_releases() -> None:
    """Show every release that the kit can install."""
    from rich.table import Table

    from kitlib import catalog, paths
    from kitlib.cli.terminal import console
    from kitlib.releases import pins, store

    table = Table("torch", "state", "lessons", box=None)
    for version in pins.known():
        if store.is_installed(version):
            state = "installed"
        elif pins.this_platform() in pins.by_platform(version):
            state = f"{store.download_size([version]) / 1e6:.0f} MB to download"
        else:
            state = f"no build for {pins.this_platform()}"
        lessons = [bug.notebook for bug in catalog.BUGS if version in bug.releases]
        table.add_row(version, state, ", ".join(lessons))
    console.print(table)
    typer.echo(f"Kept in {paths.home()}. KITLIB_HOME moves that.")


@app.command()
def install(versions: Versions) -> None:
    """Download CPU builds from conda-forge."""
    from kitlib.releases import store

    typer.echo(f"{store.download_size(versions) / 1e6:.0f} MB to download.")
    for version in versions:
        store.install(version)
        typer.echo(f"torch {version} is installed.")


@app.command()
def remove(versions: Versions) -> None:
    """Delete releases, and the packages that only they used."""
    from kitlib.releases import store

    for version in versions:
        typer.echo(f"torch {version} {'is removed' if store.remove(version) else 'was not there'}.")
