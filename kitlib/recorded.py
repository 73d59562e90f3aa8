"""The file format of everything that the kit records: JSON with a version and a checksum."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from kitlib import paths
from kitlib.errors import KitError

FORMAT = 1


def may_write_recordings() -> bool:
    """True under `make record`, which alone writes into data/."""
    return os.environ.get("KITLIB_RECORD") == "1"


def write(path: Path, content: dict[str, Any]) -> None:
    document = {"format": FORMAT, "checksum": _checksum(content), **content}
    paths.write_whole(path, json.dumps(document, indent=1) + "\n")


def read(path: Path) -> dict[str, Any]:
    damaged = KitError(
        f"The recording {path} is damaged. Reinstall the kit, or set KITLIB_LIVE=1 to run for real."
    )
    try:
        content = json.loads(path.read_bytes())
        version = content.pop("format")
        if version > FORMAT:
            raise KitError(
                f"The recording {path} has format {version}, and this kit reads up to {FORMAT}. "
                "Upgrade the kit, or set KITLIB_LIVE=1 to run for real."
            )
        if content.pop("checksum") != _checksum(content):
            raise damaged
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged from error
    return content


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
