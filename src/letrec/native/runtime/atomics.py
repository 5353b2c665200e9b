"""Words that several threads use at once."""

from letrec.native.assembly import I64, Operand, Value


def read(address: Value) -> Value:
    return address.code.emit(I64, f"load atomic i64, {address} seq_cst, align 8")


def update(how: str, address: Value, amount: Operand) -> Value:
    """Gives what the word was before."""
    f = address.code
    return f.emit(I64, f"atomicrmw {how} {address}, {f.value(I64, amount)} seq_cst")


def write(address: Value, number: Operand) -> None:
    update("xchg", address, number)
