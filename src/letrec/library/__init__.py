"""Builtins and NumPy, written in the subset of Python that letrec compiles.

These functions never run in CPython. They are inlined into their callers, where tests on types and
constants fold and loops over tuples unroll, and they get their derivatives for free.
"""
