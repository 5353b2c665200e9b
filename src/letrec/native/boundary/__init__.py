"""Generated code that turns Python's objects into native values and back."""

from letrec.native.boundary import host

__all__ = ["host"]  # importing it registers its rule
