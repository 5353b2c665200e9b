"""`np.linalg` on LAPACK.

A factorisation is computed from a matrix without its derivative. A small function with a custom
rule then takes the matrix and the factors, and gives the factors with theirs. The rule calls that
function again, so it holds at every order, and LAPACK runs once however many are taken.
"""
