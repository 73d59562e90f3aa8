"""`kitlib cache`."""

from typing import Annotated

import typer

app = typer.Typer(help="Show what the kit's caches and Inductor's hold, or clear them.")


@app.callback(invoke_without_command=True)
def show(context: typer.Context) -> None:
    if context.invoked_subcommand:
        return
    from kitlib import paths
    from kitlib.internals import cache_folders
    from kitlib.workshop import disk_caches

    for cache in disk_caches.caches():
        typer.echo(f"{cache.name:<9} {_megabytes(cache.size()):>9}  {cache.holds}")
    typer.echo(f"\nThe kit's are in {paths.home()}, and Inductor's in {cache_folders.current()}.")
    typer.echo("`kitlib cache clear` empties all but the releases. Name any to empty only those.")


@app.command()
def clear(names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...")] = None) -> None:
    """Empty the named caches, or all but the releases. Let any compile finish first."""
    from kitlib.workshop import disk_caches

    for cache in disk_caches.chosen(names or []):
        size = cache.size()
        cache.clear()
        typer.echo(f"Cleared {cache.name}: {_megabytes(size)}")


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"
