"""Analyses of whole programs and of types."""

from letrec.analysis.call_graph import CallGraph, call_groups
from letrec.analysis.type_properties import TypeProperties
from letrec.ir.components import strongly_connected

__all__ = ["CallGraph", "TypeProperties", "call_groups", "strongly_connected"]
