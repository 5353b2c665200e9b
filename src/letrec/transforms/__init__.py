"""Closure conversion and the optimisations. `pipeline.py` gives their order."""
