"""The C++ compiler, and the command that builds one source file against the installed PyTorch."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import torch

from kitlib.errors import INSTALL_A_COMPILER, NO_COMPILER, Unavailable


def compiler() -> str:
    """The path of the C++ compiler: the one that CXX names, or else the first on PATH."""
    return _invocation()[0]


def compiler_version() -> str:
    """What the compiler says that it is."""
    words = [*_invocation(), "--version"]
    try:
        answer = subprocess.run(words, capture_output=True, check=True, errors="replace")
    except (OSError, subprocess.CalledProcessError) as error:
        raise Unavailable(
            f"The C++ compiler does not run: `{shlex.join(words)}` failed. {INSTALL_A_COMPILER}"
        ) from error
    return answer.stdout.partition("\n")[0]


def instruction_set() -> str:
    """Either "avx2" or "portable". It follows PyTorch's choice, and so ATEN_CPU_CAPABILITY."""
    return "avx2" if torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") else "portable"


def flags() -> list[str]:
    """The options that decide what code is generated."""
    return [
        "-std=c++20",
        "-O3",
        "-DNDEBUG",
        "-DAT_PER_OPERATOR_HEADERS",  # Or ATen's headers pull in every operator.
        "-fPIC",
        "-fvisibility=hidden",
        "-fopenmp-simd",  # Only `#pragma omp simd`: it needs no OpenMP runtime.
        "-ffp-contract=off",  # A fused multiply-add would round differently on each kind of CPU.
        "-fwrapv",  # Integer sums wrap around, as PyTorch's do.
        "-fno-strict-aliasing",  # Elements are moved as unsigned integers.
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *(["-mavx2", "-mf16c"] if instruction_set() == "avx2" else []),
    ]


def command(source: Path, library: Path) -> list[str]:
    """The command that builds `source` into a library for `torch.ops.load_library`."""
    # conda keeps some of PyTorch's headers and libraries in the environment's own folders.
    package, prefix = Path(torch.__file__).parent, Path(sys.prefix)
    search = ["-isystem", f"{package}/include", "-idirafter", f"{prefix}/include"]
    link = [f"-L{package}/lib", f"-L{prefix}/lib", "-ltorch_cpu", "-lc10"]
    return [*_invocation(), *flags(), *search, "-shared", str(source), "-o", str(library), *link]


def _invocation() -> list[str]:
    """The words that start the compiler. CXX may hold several, as in `ccache g++`."""
    if sys.platform == "win32":
        raise Unavailable("The C++ kernels need g++ or clang. On Windows, use WSL or a container.")
    if named := os.environ.get("CXX", "").strip():
        program, *arguments = [named] if shutil.which(named) else named.split()
        if found := shutil.which(program):
            return [found, *arguments]
        raise Unavailable(
            f"CXX is {named!r}, but there is no such C++ compiler. {INSTALL_A_COMPILER}"
        )
    for program in ("c++", "g++", "clang++"):
        if found := shutil.which(program):
            return [found]
    raise Unavailable(NO_COMPILER)
