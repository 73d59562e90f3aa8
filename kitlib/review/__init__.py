"""Judge a patch to PyTorch as a maintainer would, for any case file. See docs/review.md.

`reported_bug` finds how the installed torch fails. `pool` adds programs that the patch's
`changes` may affect, `runners` run them, and `judge` comes to a `verdict`.
`regression` and `hand_over` write what the learner takes away.

Only `jobs`, and what it imports, needs torch. It runs in children, so no patch can harm the caller.
"""
