"""Run a notebook from top to bottom, as Run All does."""

import logging
import tempfile
from pathlib import Path

from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode

from kitlib.errors import KitError
from kitlib.workshop import pack

CELL_SECONDS = 900

log = logging.getLogger("kitlib")


def execute(path: Path) -> NotebookNode:
    """The notebook with fresh outputs. It runs in a scratch folder, and its file is not changed."""
    log.info("Running %s", path.name)
    notebook = pack.read(path)
    with tempfile.TemporaryDirectory(prefix="kitlib-") as scratch:
        client = NotebookClient(
            notebook,
            timeout=CELL_SECONDS,
            record_timing=False,
            coalesce_streams=True,
            extra_arguments=["--log-level=ERROR"],
        )
        try:
            client.execute(cwd=scratch)
        except CellExecutionError as error:
            raise KitError(f"{path.name} stopped at {error.ename}: {error.evalue}") from error
    for cell in notebook.cells:
        if cell.cell_type == "code":  # a finished progress line leaves an empty display
            cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
    return notebook
