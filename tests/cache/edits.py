"""Programs that are edited between runs, in ways that a cache could miss.

In each, `«this|that»` marks the edit. What precedes a line `---` is a second file, `other`.
"""

# ruff: noqa: E501

import re

EDITS = {
    "constant": "def f(x): return x * «2|3»",
    "class of a constant": "def f(x): return «1|1.0|True»",
    "sign of zero": "def f(x): return math.copysign(x, «0.0|-0.0»)",
    "callee": "def g(x): return x «+|-» 1\ndef f(x): return g(x)",
    "callee in another file": "def g(x): return «2|3» * x\n---\ndef f(x): return other.g(x)",
    "callee's callee": """
def h(x): return x «*|/» 4
def g(x): return h(x)
---
g = other.g
def f(x): return g(x)""",
    "import in a function": "def g(): return «1|2»\n---\ndef f(x):\n from edited_other import g\n return g()",
    "rebound callee": """
def a(x): return x + 1
def b(x): return x + 2
g = «a|b»
def f(x): return g(x)""",
    "rebound builtin": "g = «math.sin|math.cos|np.sqrt|abs»\ndef f(x): return g(x)",
    "shadowed builtin": "«abs|abz» = lambda x: -x\ndef f(x): return abs(x)",
    "module": "lib = «math|np»\ndef f(x): return lib.sqrt(x)",
    "two names for one function": """
def make(): return lambda: 0
a = make()
b = «a|make()»
def f(x): return a is b""",
    "type of a global": "K = «2|2.5|np.float32(2)»\ndef f(x): return K + K",
    "global that is missing": "«K|J» = 1\ndef f(x): return K",
    "global axis": "AXIS = «0|1»\ndef f(x): return np.ones((2, 3)).sum(axis=AXIS).size",
    "global dtype": "D = np.dtype('«f4|f8»')\ndef f(x): return np.ones(2, D).sum()",
    "limits of a dtype": "D = np.«float32|float64»\ndef f(x): return np.finfo(D).eps",
    "axis in another file": "AXIS = «0|1»\n---\ndef f(x): return np.ones((2, 3)).sum(other.AXIS)[0]",
    "axis in an argument": "def f(a, k): return a.sum(k)[0]\nARGS = np.ones((2, 3)), «0|1»",
    "default": "K = «2|3»\ndef g(x, k=K): return x * k\ndef f(x): return g(x)",
    "keyword default": "K = «2|3»\ndef g(x, *, k=K): return x * k\ndef f(x): return g(x)",
    "default function": "G = «np.floor|np.ceil»\ndef g(x, h=G): return h(x)\ndef f(x): return g(x)",
    "default None": "K = «None|2.0»\ndef g(k=K): return k is None\ndef f(x): return g()",
    "function in a cell": """
def make(g): return lambda x: g(x)
f = make(«math.sin|math.cos»)""",
    "axis in a cell": """
def make(axis): return lambda x: np.ones((2, 3)).sum(axis)[0]
f = make(«0|1»)""",
    "decorator": """
def twice(g):
    @functools.wraps(g)
    def wrapper(x): return g(x) * «2|3»
    return wrapper
---
@other.twice
def f(x): return x""",
    "replaced code": """
def g(x): return 1
def h(x): return 2
g.__code__ = «g|h».__code__
def f(x): return g(x)""",
    "function argument": "def f(g): return g(1.0)\ndef a(x): return x + «1|2»\nARGS = (a,)",
    "lambda in a list": "def f(gs): return gs[0](1.0)\nARGS = ([lambda x: x + «1|2»],)",
    "partial": """
def h(x, a=0, b=0): return x + a - b
g = functools.partial(h, «a|b»=1)
def f(x): return g(x)""",
    "argnums": "g = letrec.grad(lambda a, b: a * b * b, «0|1»)\ndef f(x): return g(x, 5.0)",
    "inner jit": "g = letrec.jit(lambda x: x + «1|2»)\ndef f(x): return g(x)",
    "custom rule": """
g = letrec.custom_vjp(lambda x: x)
def a(_, ct): return (ct,)
def b(_, ct): return (2 * ct,)
g.defvjp(lambda x: (x, None), «a|b»)
def f(x): return letrec.grad(g)(x)""",
    "annotation of a field": """
class P:
    def __init__(self, n): self.a, self.n = 2.0, n
P.__annotations__ = {"n": «float|int»}
p = P(3)
def f(x): return letrec.grad(lambda p: p.a * p.n)(p).n""",
    "alias in an annotation": """
Count = «float|int»
def g(p: tuple[float, Count]): return p[0] * p[1]
def f(x): return letrec.grad(g)((2.0, 3))""",
    "table": "def f(x): return len({k: x for k in range(«2|3»)})",
    "default of a named tuple": """
class P(typing.NamedTuple): a: float = «1.0|2.0»
def f(x): return P().a""",
    "cached callee": "@functools.cache\ndef g(n): return n + «1|2»\ndef f(x): return g(3)",
    "method": "class A:\n def m(self): return «1|2»\ndef f(a): return a.m()\nARGS = (A(),)",
    "override": """
class A:
    def m(self): return 1
class B(A):
    def «m|n»(self): return 2
def f(x): return B().m()""",
    "order of bases": """
class A:
    def m(self): return 1
class B:
    def m(self): return 2
class C(«A, B|B, A»): pass
def f(x): return C().m()""",
    "base": """
class A: pass
class B: pass
class C(«A|B»): pass
def f(c): return isinstance(c, A)
ARGS = (C(),)""",
    "super": """
class A:
    def m(self): return 1
class B(A):
    def «m|n»(self): return 2
class C(B):
    def m(self): return super().m()
def f(x): return C().m()""",
    "property": "class A:\n @property\n def p(self): return «1|2»\ndef f(x): return A().p",
    "kind of method": """
class A:
    @«staticmethod|classmethod»
    def m(*args): return len(args)
def f(x): return A.m()""",
    "class attribute": "class A: axis = «0|1»\ndef f(x): return np.ones((2, 3)).sum(A.axis)[0]",
    "special method": "class A:\n def «__len__|__lem__»(self): return 0\ndef f(x): return bool(A())",
    "callable": "class A:\n def «__call__|__ball__»(self): pass\ndef f(x): return callable(A())",
    "order of fields": "@dataclass\nclass P: «a: int; b: int|b: int; a: int»\ndef f(x): return P(1, 2).a",
    "slots": """
@dataclass(slots=«False|True»)
class P: a: int
def f(p):
    p.b = 1
    return p.a
ARGS = (P(1),)""",
    "order of slots": """
class P:
    __slots__ = «'a', 'b'|'A', 'a', 'b'»
    def __init__(self): self.a, self.b = len(self.__slots__), 7
def f(p): return p.a, p.b
ARGS = (P(),)""",
    "default of a field": "@dataclass\nclass P: a: object = «np.floor|np.ceil»\ndef f(x): return P().a(x)",
    "factory": "@dataclass\nclass P: a: int = field(default_factory=lambda: «1|2»)\ndef f(x): return P().a",
    "compared field": """
@dataclass
class P:
    a: int
    b: int = field(compare=«True|False»)
def f(x): return P(1, 2) == P(1, 3)""",
    "post init": """
@dataclass
class P:
    a: int
    def «__post_init__|__post_unit__»(self): self.a = 5
def f(x): return P(1).a""",
    "match arguments": """
class P:
    __match_args__ = «'a', 'b'|'b', 'a'»
    def __init__(self): self.a, self.b = 1, 2
def f(x):
    match P():
        case P(first, _): return first""",
    "named tuple": """
class P(typing.NamedTuple): «a: int; b: int|b: int; a: int»
def f(p): return p.a
ARGS = (P(1, 2),)""",
    "local class": """
def make():
    @dataclass
    class Leaf:
        def value(self): return «1|2»
    return {"items": [Leaf()]}
def f(d): return d["items"][0].value()
ARGS = (make(),)""",
    "class of a global": """
class A:
    def m(self): return «1|2»
---
model = other.A()
def f(x): return model.m()""",
    "bound method": "class A:\n def m(self, x): return x + «1|2»\nf = A().m",
    "value of an enum": "class C(enum.Enum): R = «1|2»\ndef f(x): return C.R.value",
    "order of an enum": "class C(enum.Enum): «R = 1; G = 2|G = 2; R = 1»\ndef f(x): return [c.value for c in C]",
    "member of an enum": "class C(enum.Enum): R = 1; G = 2\nK = C.«R|G»\ndef f(x): return K is C.R",
    "registered class": """
class Shape(abc.ABC): pass
class A: pass
Shape.register(«A|int»)
def f(a): return isinstance(a, Shape)
ARGS = (A(),)""",
    "registered builtin": """
class Shape(abc.ABC): pass
Shape.register(«float|int»)
def f(x): return isinstance(x, Shape)""",
    "class registered with the standard library": """
class A: pass
class B: pass
numbers.Number.register(«A|B»)
def f(a): return isinstance(a, numbers.Number)
ARGS = (A(),)""",
    "union of classes": "T = typing.Union[str, «int|float»]\ndef f(x): return isinstance(x, T)",
    "base of an exception": """
class Oops(«KeyError|ValueError»): pass
def f(x):
    try:
        raise Oops("no")
    except KeyError:
        return 0""",
    "message": "def f(x): raise ValueError(f'«one|two» {x}')",
    "line of a failure": "def g(x):«|\n»\n    raise ValueError('no')\ndef f(x): return g(x)",
    "line of a function": "«|\n»def g(x): raise ValueError('no')\n---\ndef f(x): return other.g(x)",
    "callback": "def g(x): return x + «1|2»\ndef f(x): return letrec.callback(g, x, result_like=x)",
    "short axis": "def f(v): return v @ v\nARGS = (np.ones(«2|3»),)",
    "keys of a dict": "def f(d): return d['a']\nARGS = (dict(zip('«ab|ba»', (1, 2.5))),)",
    "dtype deep in an argument": "def f(d): return d[0][0].sum()\nARGS = ([[np.ones(2, '«f4|f8»')]],)",
}  # fmt: skip

_CHOICE = re.compile("«(.*?)»", re.DOTALL)


def count_versions(template):
    return len(_CHOICE.search(template)[1].split("|"))


def version(template, choice):
    return _CHOICE.sub(lambda match: match[1].split("|")[choice], template)
