"""The derivative of every primitive that has one, grouped by subject."""

from letrec.autodiff.rules import (
    aggregate,
    array,
    checkpoint,
    control,
    custom,
    heap,
    kernel,
    scalar,
    tape,
)

RULES = {
    op: rule
    for subject in (aggregate, array, checkpoint, control, custom, heap, kernel, scalar, tape)
    for op, rule in subject.RULES.items()
}
