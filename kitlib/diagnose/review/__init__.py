"""Judge a patch to PyTorch as a maintainer would, for any case file. See docs/patch.md.

`reproducing` finds how the installed torch fails. `variants` and `pool` make programs from the case
and from the patch's `changes`, `examining` runs them, and `judging` comes to a `verdict`.
`regression` and `hand_over` write what the learner takes away.

Only `jobs`, and what it imports, needs torch. It runs in children, so no patch can harm the caller.
"""
