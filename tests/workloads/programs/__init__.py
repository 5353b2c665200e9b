"""Ten programs in plain Python and NumPy, none of which imports letrec.

Each has `loss(params, *data)`, or `run(*args)` if its result is an integer. Its arguments come from
`inputs(seed, size)`, whose arrays, trees and step counts grow with `size`, from 1.
"""
