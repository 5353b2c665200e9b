"""Analyses of whole programs and of types."""

from letrec.analysis.call_graph import CallGraph
from letrec.analysis.type_properties import TypeProperties
from letrec.ir.components import strongly_connected

__all__ = ["CallGraph", "TypeProperties", "strongly_connected"]
