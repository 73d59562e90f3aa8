"""Compile and run the case file that is named, with no kit."""

import runpy
import sys

import torch

case = runpy.run_path(sys.argv[1])
torch.compile(case["fn"])(*case["inputs"]())
