"""Analyses of whole programs and of types."""

from letrec.analysis.call_graph import CallGraph
from letrec.analysis.components import strongly_connected
from letrec.analysis.type_properties import TypeProperties

__all__ = ["CallGraph", "TypeProperties", "strongly_connected"]
