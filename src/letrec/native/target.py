"""The processor that code is made for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """A CPU of the host's architecture, by LLVM's name, and features such as `"+avx2,+fma"`.

    The default is the host with all that it has. Code runs in this process, so it never uses a
    feature that the host lacks, and asking for one is a `ValueError`.
    """

    cpu: str = "host"
    features: str = ""
