"""Judge a patch to PyTorch as a maintainer would, for any case file. See docs/review.md.

A `request` goes through these steps.

1. `reported_bug` finds how the installed torch fails.
2. `changes` reads the patch: its lines, its `conditions`, and the same mistake `nearby`.
3. `judge` has `runners` try the case's variants, those that `search` finds for each way through the
   patch, and the `pool` of other programs. `causes` says which failures are the patch's to fix, and
   `costs` what it gives up. The result is a `verdict`.
4. In `upstream/`, `hand_over` writes what the learner takes away, with a `regression` test of the
   `essentials`. `news` asks a `newer_torch` whether it is still needed, and `checkout` whether it
   fits.

Only `jobs`, and what it imports, needs torch. It runs in children, so no patch can harm the caller.
"""
