"""What is kept on disk between processes, and how it is known to be still right.

Nothing here imports the compiler, since a hit is meant to do without it.
"""
