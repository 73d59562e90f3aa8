"""Whose file is whose. `roster.find` applies these rules, and guesses nothing beyond them.

1. A zip from `kitlib hand-in` says inside whose it is.
2. Else the teacher's pattern says so, a course site's stamp (`stamps`), or a folder (`folders`).
3. A class list gives these students their proper names, and adds those who handed in nothing.
"""
