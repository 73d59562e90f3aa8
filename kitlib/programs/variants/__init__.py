"""Make other programs and calls from a given one.

What may change is listed once: `tensor_changes` has the dtypes, shapes and layouts, and `modes` the
ways to run a program. Those lists are applied to the two forms that a program takes.

- A live `Call` gets other arguments from `further_calls`. That serves `check`.
- A case file, read as `annotated`, is edited by `data_variants` and `code_variants`, and
  `selection` chooses among the results. `guided` makes those that a condition of PyTorch's asks
  for. That serves the review of a patch.
"""
