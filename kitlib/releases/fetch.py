"""The process that `store.install` starts. It prints only why it failed."""

import asyncio
import os
import shutil
import signal
import sys

import rattler

from kitlib import paths
from kitlib.errors import KitError
from kitlib.releases import pins, store


async def fetch_and_link(version: str) -> None:
    packages = pins.packages(version)
    listed = await rattler.Gateway(paths.writable_cache("repodata")).query(
        [pins.CHANNEL],
        [rattler.Subdir(pins.this_platform()), rattler.Subdir("noarch")],
        [f"{p.name} =={p.version} {p.build}" for p in packages],
        recursive=False,
    )
    records = {f"{r.name.normalized}-{r.version}-{r.build}": r for subdir in listed for r in subdir}
    if missing := [p.stem for p in packages if p.stem not in records]:
        raise KitError(f"{pins.CHANNEL} does not list {', '.join(missing)}")
    await rattler.install(
        [records[p.stem] for p in packages],
        store.prefix(version),
        cache_dir=paths.writable_cache("packages"),
        show_progress=True,
    )


def main(version: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # dying at once is safe: the stamp comes last
    with store.lock():
        if store.is_installed(version):
            return
        shutil.rmtree(store.prefix(version), ignore_errors=True)
        try:
            asyncio.run(fetch_and_link(version))
            store.stamp(version).touch()
        except Exception as error:  # rattler's exceptions share no base class
            shutil.rmtree(store.prefix(version), ignore_errors=True)
            print(error, flush=True)
        os._exit(0)  # rattler's threads can crash an interpreter that is shutting down


if __name__ == "__main__":
    main(sys.argv[1])
