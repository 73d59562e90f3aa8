"""Have PyTorch's own CompilerBisector explain the case file that is named."""

import runpy
import sys

import torch
from torch._inductor.compiler_bisector import CompilerBisector

case = runpy.run_path(sys.argv[1])


def agrees():
    torch.compiler.reset()
    try:
        actual = torch.compile(case["fn"])(*case["inputs"]())
        torch.testing.assert_close(actual, case["fn"](*case["inputs"]()))
    except Exception:
        return False
    return True


print(CompilerBisector.do_bisect(agrees))
