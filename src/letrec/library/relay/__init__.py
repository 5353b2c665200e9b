"""Relay's operators.

Unlike the rest of the library these also run in CPython, which is how the interpreter runs them.
Each takes its operands and then its attributes, which are constants and already checked.
"""
