"""Confine this process on Linux, and all that it starts. It needs no privilege and no package.

Landlock decides which files may be opened, and keeps other processes out of reach. A seccomp filter
refuses sockets. Landlock does not guard a file's mode and times, so the disks are also mounted
read-only, where the system lets a user do that. The numbers are those of the kernel's headers.
"""

import contextlib
import ctypes
import errno
import os
import platform
import socket
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class _Machine(NamedTuple):
    """How seccomp names a processor, and the numbers of two of its system calls."""

    architecture: int
    socket: int
    keyctl: int


_MACHINES = {"x86_64": _Machine(0xC000003E, 41, 250), "aarch64": _Machine(0xC00000B7, 198, 219)}
# These system calls have the same number on every processor.
_IO_URING_SETUP, _MOUNT_SETATTR = 425, 442
_LANDLOCK_CREATE_RULESET, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF = 444, 445, 446

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER = 1, 2, 4, 8
_SHARED_MEMORY = Path("/dev/shm")


def why_not() -> str | None:
    """What this system lacks, if it cannot confine."""
    if platform.machine() not in _MACHINES:
        return f"the kit has no confinement for {platform.machine()} processors"
    if not _landlock_version():
        return "Landlock is missing or switched off (it came with Linux 5.13)"
    return None


def confine(writable: Path, readable: Iterable[Path], listable: Iterable[Path]) -> None:
    """There is no way back. Call it while the process has one thread, since it binds no other."""
    version = _landlock_version()
    own_folders = [writable]
    if _may_mount(writable):
        own_folders += _mount_read_only(writable)
    _drop_privileges()

    everything = _rights_known_to(version)
    rules = [(folder, everything) for folder in own_folders]
    rules += [(path, _EXECUTE | _READ_FILE | _READ_FOLDER) for path in readable]
    rules += [(folder, _READ_FOLDER) for folder in listable if folder.is_dir()]
    rules.append((Path(os.devnull), _READ_FILE | _WRITE_FILE))
    _restrict_files(rules, version)
    # A socket in the file system may lead to Docker or an SSH agent. Landlock 9 guards those.
    _refuse_sockets(allows_local=version >= 9)


def _call(function: str, *args: int | bytes | None) -> int:
    words = [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args]
    result = getattr(ctypes.CDLL(None, use_errno=True), function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), function)
    return result


def _landlock_version() -> int:
    ask_for_version = 1
    try:
        return _call("syscall", _LANDLOCK_CREATE_RULESET, None, 0, ask_for_version)
    except OSError:
        return 0


def _rights_known_to(version: int) -> int:
    """Each right over files is one bit. Version 1 has 13, and these versions each added one."""
    count = 13 + sum(version >= each for each in (2, 3, 5, 9))
    return (1 << count) - 1


def _restrict_files(rules: list[tuple[Path, int]], version: int) -> None:
    signals_and_abstract_sockets = 0b11 if version >= 6 else 0
    guarded = struct.pack("=QQQ", _rights_known_to(version), 0, signals_and_abstract_sockets)
    ruleset = _call("syscall", _LANDLOCK_CREATE_RULESET, guarded, len(guarded), 0)
    beneath_a_path = 1
    for path, rights in rules:
        if not os.access(path, os.F_OK):
            continue
        if not path.is_dir():
            rights &= ~_READ_FOLDER
        descriptor = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", rights, descriptor)
        _call("syscall", _LANDLOCK_ADD_RULE, ruleset, beneath_a_path, rule, 0)
        os.close(descriptor)
    _call("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _drop_privileges() -> None:
    """Give up root's capabilities, and all that a program such as sudo could grant."""
    set_no_new_privileges, capabilities_version_3 = 38, 0x20080522
    _call("prctl", set_no_new_privileges, 1, 0, 0, 0)
    _call("capset", struct.pack("=Ii", capabilities_version_3, 0), bytes(24))


def _refuse_sockets(*, allows_local: bool) -> None:
    """Also refuse io_uring, which can make sockets, and the kernel's store of keys."""
    machine = _MACHINES[platform.machine()]
    load, if_equal, if_at_least, answer = 0x20, 0x15, 0x35, 0x06
    call_number, architecture, first_argument = 0, 4, 16
    allow = (answer, 0, 0, 0x7FFF0000)
    refuse = (answer, 0, 0, 0x00050000 | errno.EACCES)
    # A test has two counts: the instructions to skip if it holds, and those to skip if not.
    program = [
        (load, 0, 0, architecture),
        *[(if_equal, 1, 0, machine.architecture), refuse],
        (load, 0, 0, call_number),
        *[(if_at_least, 0, 1, 0x40000000), refuse],  # the same calls, in the x32 numbering
        *[(if_equal, 0, 1, _IO_URING_SETUP), refuse],
        *[(if_equal, 0, 1, machine.keyctl), refuse],
        *[(if_equal, 1, 0, machine.socket), allow],
        (load, 0, 0, first_argument),
        *[(if_equal, 0, 1, socket.AF_UNIX), allow if allows_local else refuse],
        refuse,
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *each) for each in program))
    set_seccomp, with_a_filter = 22, 2
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    _call("prctl", set_seccomp, with_a_filter, header, 0, 0)


def _may_mount(writable: Path) -> bool:
    """A fork tries first. Docker and Ubuntu refuse, and Ubuntu only when it is half done."""
    if not (pid := os.fork()):
        status = 1
        with contextlib.suppress(OSError):
            _mount_read_only(writable)
            status = 0
        os._exit(status)
    return os.waitpid(pid, 0)[1] == 0


def _mount_read_only(writable: Path) -> list[Path]:
    """Make all else read-only, for this process alone. Return the new folders that it may use."""
    new_user, new_mounts, new_ipc = 0x10000000, 0x20000, 0x8000000
    bind, recursive, private = 0x1000, 0x4000, 0x40000
    user, group = os.geteuid(), os.getegid()
    _call("unshare", new_user | new_mounts | new_ipc)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    _call("mount", None, b"/", None, recursive | private, None)
    _call("mount", bytes(writable), bytes(writable), None, bind, None)

    with_all_below, read_only = 0x8000, 1
    setting, clearing = struct.pack("=Q24x", read_only), struct.pack("=8xQ16x", read_only)
    _call("syscall", _MOUNT_SETATTR, 0, b"/", with_all_below, setting, len(setting))
    _call("syscall", _MOUNT_SETATTR, 0, bytes(writable), 0, clearing, len(clearing))
    if writable.is_relative_to(_SHARED_MEMORY):
        return []
    _call("mount", b"tmpfs", bytes(_SHARED_MEMORY), b"tmpfs", 0, None)  # for a DataLoader's workers
    return [_SHARED_MEMORY]
