"""Cut a failing model down to a short script.

PyTorch's minifier takes a graph without mutation, which is where several of these bugs live, and
writes ATen calls that old releases cannot run. So the model is recorded as the calls that it
really made (`recorder`), cut down (`program`, `inputs`, `search`), and written out (`case_file`).
Where the operators alone do not fail, `python/` cuts the program's text instead.
"""
