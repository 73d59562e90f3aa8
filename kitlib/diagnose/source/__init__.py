"""Which of PyTorch's functions handled a program, and which of them is suspect.

`coverage` notes what runs, and `ordinary` what runs for any program. From those, `line_map` makes
the map of `kitlib trace`, and `ranking` weighs the evidence that `explain/` gathers.
"""
