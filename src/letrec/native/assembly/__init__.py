"""Writing LLVM IR as text.

Python's operators on a `Value` emit instructions, and `with` blocks give structured control flow,
so that generated code and the runtime read like the C that they would otherwise be.
"""

from letrec.native.assembly.code import BasicBlock, Code, Variable
from letrec.native.assembly.module import SELF, UNOPTIMISED, Module, Routine, foreign, local
from letrec.native.assembly.values import Operand, Value, aggregate, vector
from letrec.native.fields import F32, F64, I1, I8, I16, I32, I64, PTR, VOID, Field, Region

__all__ = [
    "F32",
    "F64",
    "I1",
    "I8",
    "I16",
    "I32",
    "I64",
    "PTR",
    "SELF",
    "UNOPTIMISED",
    "VOID",
    "BasicBlock",
    "Code",
    "Field",
    "Module",
    "Operand",
    "Region",
    "Routine",
    "Value",
    "Variable",
    "aggregate",
    "foreign",
    "local",
    "vector",
]
