"""`scipy.special`: SciPy's own routines with their slopes, and the functions that are formulas.

A slope is written so that neither it nor its own derivative subtracts nearly equal numbers, in a
tail or next to a pole.
"""
