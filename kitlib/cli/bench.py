"""`kitlib bench`."""

import io
from pathlib import Path
from typing import Annotated

import typer

from kitlib.errors import KitError
from kitlib.paths import require_new, write_new


def bench(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Kernels, or models for --backend and --export."),
    ] = None,
    size: Annotated[
        list[int] | None,
        typer.Option(help="Elements. Repeat it for several.", show_default="three, to 40M"),
    ] = None,
    threads: Annotated[int | None, typer.Option(min=1)] = None,
    plot: Annotated[Path | None, typer.Option(metavar="OUT.png", help="A new file.")] = None,
    export: Annotated[
        bool, typer.Option("--export", help="Time exported models instead of the kernels.")
    ] = False,
    backend: Annotated[
        bool, typer.Option("--backend", help="Time the compile backend instead of the kernels.")
    ] = False,
    grid: Annotated[
        bool | None,
        typer.Option(
            "--grid/--no-grid",
            help="Time only the grid of dtypes and layouts, or only the headline and gradients.",
            show_default="both",
        ),
    ] = None,
    dtype: Annotated[
        list[str] | None,
        typer.Option(help="The grid's dtype. Repeat it for several.", show_default="four a case"),
    ] = None,
    waits: Annotated[
        bool, typer.Option("--waits", help="Time a learner's waits instead of the kernels.")
    ] = False,
    launches: Annotated[
        bool, typer.Option("--launches", help="Time the host's share of a Triton kernel's call.")
    ] = False,
) -> None:
    """Time the kit's kernels, its compile backend or its waits, beside PyTorch."""
    flags = {"--backend": backend, "--export": export, "--waits": waits, "--launches": launches}
    other = next((flag for flag, is_given in flags.items() if is_given), None)
    if other and (size or threads or plot):
        raise KitError(f"--size, --threads and --plot are for the kernels, not for {other}.")
    if other and (grid or dtype):
        raise KitError(f"--grid and --dtype are for the kernels, not for {other}.")
    if waits and (names or backend or export):
        raise KitError("--waits takes no names, and goes without --backend and --export.")
    if launches and (names or other != "--launches"):
        raise KitError("--launches takes no names, and goes without the other options.")
    if (grid and plot) or (grid is False and dtype):
        raise KitError("--plot needs the headline, and --dtype needs the grid.")
    require_new(plot)
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise KitError(f"Cannot write {plot}: a plot's name must end in .png, .svg or .pdf.")
    from kitlib import bench
    from kitlib.cli.terminal import console, progress

    if launches:
        console.print(bench.launch_table(bench.measure_launches()))
        return
    if waits:
        with progress("Timing the waits"):
            console.print(bench.waits_table(bench.measure_waits()))
        return
    if backend or export:
        with progress("Timing beside stock PyTorch"):
            routes: list[str] = []
            if backend:
                routes += bench.COMPILED
            if export:
                routes += bench.EXPORTED
            console.print(bench.beside_stock_table(bench.measure_beside_stock(names, routes)))
        whole_models = [name for name in names or bench.MODELS if name in bench.MODELS]
        if not (backend and whole_models):
            return
        with progress("Timing cold compiles"):
            models = bench.measure_backend(whole_models)
            growth = bench.measure_pass_time()
        console.print(bench.backend_table(models), bench.pass_time_table(growth))
        return
    if grid is not False:
        with progress("Timing the grid"):
            rows = bench.measure_grid(names, size or bench.GRID_SIZES, dtype, threads=threads)
        console.print(bench.grid_table(rows))
        console.print(bench.grid_summary(rows))
    if not grid:
        with progress("Timing the kernels"):
            rows = bench.measure_kernels(names, size or bench.SIZES, threads=threads)
        console.print(bench.kernel_table(rows))
        with progress("Timing them with their gradients"):
            both = bench.measure_gradients(names, size or bench.GRADIENT_SIZES, threads=threads)
        console.print(bench.grid_table(both, "Forward plus backward, in float32."))
    machine = bench.machine() | {"threads": rows[0]["threads"]}
    console.print(", ".join(f"{name}: {value}" for name, value in machine.items() if value))
    if plot:
        from kitlib.workshop import speeds

        drawing = io.BytesIO()
        speeds.plot(rows, machine, "Measured").save(drawing, plot.suffix[1:].lower())
        write_new(plot, drawing.getvalue())
