"""Graph searches, which live in `ir` because the manager needs them too."""

from letrec.ir.components import reachable, strongly_connected

__all__ = ["reachable", "strongly_connected"]
