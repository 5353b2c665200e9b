"""The processor that code is made for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """A CPU of the host's architecture, by LLVM's name, and features such as `"+avx2,+fma"`.

    The default is the host with all that it has. Code runs in this process, so a target must not
    ask for more than that.
    """

    cpu: str = "host"
    features: str = ""
