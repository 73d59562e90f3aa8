"""The code that runs a case, both here and inside old releases.

It needs only Python 3.8, torch 1.6 and NumPy, and imports nothing else from the kit. Its text is
part of the key of a recorded bisection, so run `make record` after changing it.
"""
