"""Matrix products: a call of the routine that `products.plain` makes for the dtype."""

from letrec.ir.nodes import Apply
from letrec.native.assembly import Code, Value
from letrec.native.layout import Words
from letrec.native.lowering.arrays import View, new_buffer
from letrec.native.lowering.unit import Unit, lowers
from letrec.native.products.guarded import guarded_routine
from letrec.native.products.plain import blas_routine, product_routine
from letrec.primitives.array import MATMUL, MATMUL_ADD, OVERWRITES


def _operands(f: Code, unit: Unit, c: View, a: View, b: View) -> list[Value]:
    # Loading BLAS during the call would let other threads in, before it has written back.
    for name in ("gemm", "syrk") if unit.sharing.written else ():
        f.module.symbol(f, blas_routine(name, a.dtype).bind)
    matrices = [word for view in (c, a, b) for word in (view.data, *view.strides)]
    return [*a.extents, b.extents[1], *matrices]


@lowers(MATMUL)
def matmul(f: Code, unit: Unit, node: Apply, *operands: Words) -> Words:
    a, b = map(View.of, node.args, operands)
    extents = [a.extents[0], b.extents[1]]
    owner = new_buffer(f, a.dtype, extents, zeroed=False)
    c = View.fresh(a.dtype, owner, extents, node in unit.turning)
    product_routine(a.dtype, unit.target)(f, *_operands(f, unit, c, a, b), False)
    return c.words


@lowers(MATMUL_ADD)
def matmul_add(f: Code, unit: Unit, node: Apply, *operands: Words) -> None:
    c, a, b = map(View.of, node.args, operands)
    with f.when(c.owner.ne(0)):
        if node.attr == OVERWRITES:
            product_routine(a.dtype, unit.target)(f, *_operands(f, unit, c, a, b), False)
        elif guards := node.attr:
            guarded_routine(a.dtype, unit.target)(
                f, *_operands(f, unit, c, a, b), 0 in guards, 1 in guards
            )
        else:
            product_routine(a.dtype, unit.target)(f, *_operands(f, unit, c, a, b), True)
