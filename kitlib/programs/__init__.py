"""A user's program: load it, copy it, run it, vary it, and write it out.

A program has four forms, each for one job.

- A `Call` (calls.py) is the live one: a function with its arguments, and any later calls. It is the
  only form that runs. `observe` (outcomes.py) runs it on a private copy, and gives an `Outcome`.
- A `Sample` (files/samples.py) is the text of a case file, with the route to run it on. It is
  plain data, so it can be stored and sent to another process. Running its text gives a Call.
- An `Annotated` (variants/annotated.py) is that text's syntax tree, with the value that each
  expression had in eager. Edits to it give the texts of new Samples.
- A `Program` (kitlib/diagnose/shrinker/program.py) is a straight line of the PyTorch operators that
  one run of a Call made. The shrinker cuts it down, and prints it as a case file again.

The modules in `SENT_TO_RELEASES` also run inside old releases, for `bisect`. They may use only
Python 3.8, torch 1.6, NumPy and each other, by relative imports. Recorded bisections hold the
outcomes that their earlier versions wrote, so a new field of `Outcome` needs a default.
"""

SENT_TO_RELEASES = (
    "__init__",
    "blocks",  # large tensors, a part at a time
    "calls",  # a Call, and each of its steps on a private copy
    "compilers",  # torch.compile, with the user's options
    "copies",  # how the user's objects are copied
    "devices",  # random generators and autocast
    "exchange",  # outcomes as bytes
    "exports",  # torch.export and ONNX
    "gradients",  # the backward after a call
    "noise",  # inputs that are moved a little, to see what rounding can do
    "outcomes",  # what a call returned and changed
    "snapshots",  # values that can be compared later
    "trees",  # the paths of nested inputs and outputs
    "trial",  # what a release runs
    "variables",  # the globals, closures and classes that a function reaches
)
