"""Make an environment with the newest Python that the kit supports, from conda-forge.

python tests/platforms/newest_python.py FOLDER
"""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import rattler

from kitlib.bootstrap import CHECKOUT, PYTHONS
from kitlib.releases.pins import CHANNEL


async def install_python(version, folder):
    with_the_gil = f"python {version}.* *_cp{version.replace('.', '')}"
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve([CHANNEL], [with_the_gil], virtual_packages=system)
    await rattler.install(records, folder, show_progress=False)


if __name__ == "__main__":
    python = Path(sys.argv[1], "bin", "python").absolute()
    if not python.exists():
        asyncio.run(install_python(PYTHONS[-1], python.parents[1]))
    # uv takes a fraction of pip's time over PyPI's torch.
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", python]
    done = subprocess.run([*install, "-c", "constraints.txt", "-e", ".[dev]"], cwd=CHECKOUT)
    os._exit(done.returncode)  # rattler's threads can crash an interpreter that is shutting down
