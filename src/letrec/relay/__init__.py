"""Programs in Relay's text format, read into letrec's IR."""

from letrec.relay.module import GlobalFunction, Module, load, loads
from letrec.relay.values import MatchError

__all__ = ["GlobalFunction", "MatchError", "Module", "load", "loads"]
