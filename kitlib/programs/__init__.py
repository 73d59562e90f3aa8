"""The code that runs a case, both here and inside old releases.

It needs only Python 3.8, torch 1.6 and NumPy, and imports nothing else from the kit. Recorded
bisections hold what its earlier versions wrote, and the host must go on reading that.
"""
