"""NumPy.

A parameter is positional here only if it has that position in NumPy. One that is left out makes a
call that passes it a compile error.
"""
