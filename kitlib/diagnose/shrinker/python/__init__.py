"""Cut a program down by its statements and expressions. This is for bugs that live in Python.

Everything here turns text into other text, and runs nothing. A candidate counts only once the
caller has run it, so a rewrite need not keep the program's meaning. It only has to be likely to.
"""
