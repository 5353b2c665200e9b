"""Analyses of whole programs and of types."""

from letrec.analysis.type_properties import TypeProperties

__all__ = ["TypeProperties"]
