"""Write a release's pins: `python -m kitlib.releases.solve VERSION...`. For maintainers."""

import asyncio
import json
import sys

import rattler
from packaging.version import Version

from kitlib import paths
from kitlib.releases import pins

# The oldest system that the pins must install on.
SYSTEMS = {"linux-64": {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"}}
# No build of onnx was found that shares these releases' Python and libprotobuf.
WITHOUT_ONNX = {"2.14.1"}


def requirements(version: str) -> list[str]:
    """What a release needs in order to compile with vectorisation on, and to export."""
    release = Version(version)
    specs = [f"pytorch =={version} cpu*"]
    if release < Version("2.0"):
        return [*specs, "python 3.10.*" if release.minor == 12 else "python 3.8.*", "numpy <2"]
    if release < Version("2.4"):
        specs += ["python 3.10.*", "numpy <2", "setuptools <70", "onnx"]
        return [*specs, "sleef ==3.5.1"] if release < Version("2.1") else specs
    # Dynamo took up Python 3.13 in 2.6.
    specs += [f"python >=3.11,<{3.13 if release < Version('2.6') else 3.14}", "numpy", "setuptools"]
    if version in WITHOUT_ONNX:
        return specs
    return [*specs, "onnx"] if release < Version("2.5") else [*specs, "onnx", "onnxscript"]


async def solve(version: str, platform: str) -> dict[str, int]:
    records = await rattler.solve(
        [pins.CHANNEL],
        requirements(version),
        gateway=rattler.Gateway(paths.writable_cache("repodata")),
        platforms=[rattler.Subdir(platform), rattler.Subdir("noarch")],
        virtual_packages=[
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(least), rattler.BuildString("0")
            )
            for name, least in SYSTEMS[platform].items()
        ],
    )
    return dict(
        sorted((f"{r.name.normalized} {r.version} {r.build}", r.size or 0) for r in records)
    )


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        solved = {platform: asyncio.run(solve(wanted, platform)) for platform in SYSTEMS}
        (pins.FOLDER / f"{wanted}.json").write_text(json.dumps(solved, indent=1) + "\n")
