"""Programs in Relay's text format, read into letrec's IR."""

from letrec.relay.module import Function, Module, load, loads
from letrec.relay.values import MatchError

__all__ = ["Function", "MatchError", "Module", "load", "loads"]
