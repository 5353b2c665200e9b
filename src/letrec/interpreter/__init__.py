"""The reference interpreter, and the values that it takes and gives."""

from letrec.interpreter.budget import BudgetExceeded
from letrec.interpreter.closures import Closure, RecursiveClosure
from letrec.interpreter.evaluation import Step, eval_function, evaluate
from letrec.interpreter.values import ConstructorValue, Reference, construct, reference_type

__all__ = [
    "BudgetExceeded", "Closure", "ConstructorValue", "RecursiveClosure", "Reference", "Step",
    "construct", "eval_function", "evaluate", "reference_type",
]  # fmt: skip
