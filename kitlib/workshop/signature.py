"""How a zip from `kitlib hand-in` says whose it is."""

import dataclasses
import json
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from kitlib import paths

SIGNATURE = "hand-in.json"  # at the top of the zip
LEARNER = ".kitlib-learner.json"  # in the lab: its id, and who last handed it in


@dataclass(frozen=True)
class Signature:
    name: str  # as the learner typed it, and perhaps empty
    id: str  # the same in each zip from one lab, so it tells apart two learners of one name
    time: str
    files: list[str]  # all else that was packed

    def as_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), ensure_ascii=False, indent=1)


def sign(lab: Path, name: str, files: list[str]) -> Signature:
    """With no name, the one that this lab was last handed in with is used again."""
    here = paths.digest(lab)
    try:
        last = json.loads((lab / LEARNER).read_bytes())
        last_name, lab_id, was_here = str(last["name"]), str(last["id"]), last["place"] == here
    except (OSError, ValueError, KeyError, TypeError):
        last_name, lab_id, was_here = "", "", False
    name = name.strip() or last_name
    if not lab_id or not _is_the_same_learner(last_name, name, was_here):
        lab_id = secrets.token_hex(8)
    paths.write_whole(lab / LEARNER, json.dumps({"name": name, "id": lab_id, "place": here}))
    return Signature(name, lab_id, datetime.now(UTC).isoformat(), files)


def _is_the_same_learner(last_name: str, name: str, is_in_the_same_place: bool) -> bool:
    """A learner may correct their name. But a friend may copy the lab, or take a turn at it."""
    before, now = set(last_name.casefold().split()), set(name.casefold().split())
    if is_in_the_same_place:
        return not before or not before.isdisjoint(now)
    return bool(now) and before == now


def read(path: Path) -> Signature | None:
    """None if the file is anything else."""
    try:
        found = json.loads(path.read_bytes())
        name, lab_id, time = (str(found[key]) for key in ("name", "id", "time"))
        return Signature(name, lab_id, time, list(map(str, found["files"])))
    except (OSError, ValueError, KeyError, TypeError):
        return None
