"""Fusion: a chain of array operations becomes one loop with no temporaries.

| Module | What it does |
| --- | --- |
| `definitions` | Which arrays a kernel makes, and who uses them. |
| `rules` | Rewrites of one kernel. |
| `merging` | A kernel computes its inputs for itself. |
| `masks` | Work on `a[mask]` is done on all of `a`, under the mask. |
| `pieces` | A rolled or concatenated array is read where its pieces lie. |
| `final` | What is only sound, or only pays, once the last derivative has been taken. |
"""
