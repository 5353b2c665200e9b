"""Names that start with two underscores are mangled inside a class."""

from support import agrees

import letrec


class Secret:
    def __init__(self, value):
        self.__value = value

    def bumped(self):
        self.__value += 1
        return Secret(self.__value)


def test_a_private_attribute_is_mangled(target):
    agrees(lambda secret: secret.bumped(), target, (Secret(1),))


__offset, _Shifter__offset = 1, 2


class Shifter:
    def shift(self, x):
        return x + __offset


def test_a_private_global_is_mangled_inside_a_class(target):
    assert letrec.jit(lambda s: s.shift(1), target=target)(Shifter()) == Shifter().shift(1) == 3


def keyword_names(**keywords):
    return list(keywords)


class _Vault:
    __size = 3

    def spellings(self, __x, *__rest, __k=1, **__more):
        import math as __math
        from operator import neg as __neg

        def __count(n):
            nonlocal __x
            __x += 1
            return __x if n == 0 else __count(n - 1)

        match {"a": [__count(2), 2, 3], "b": 0}:
            case {"a": [__first, *__others], **__left}:
                _Vault__first += 10  # noqa: F821
        try:
            raise KeyError(__k)
        except KeyError as __error:
            __k = _Vault__error.args[0] + self.__size  # noqa: F821
        squares = [_Vault__i * __i for __i in range(3)]  # noqa: F821
        named = keyword_names(__plain=1), (lambda __y: __y)(_Vault__y=5), __count.__name__
        return __first, __others, __left, __neg(__k), __math.floor(2.5), squares, named, __more

    def adder(self, __step):
        return lambda x, __times=2: x + __step * __times

    class Inner:
        def read(self, __x):
            return _Inner__x  # noqa: F821


def test_every_kind_of_private_name_is_mangled_as_in_cpython(target):
    add = _Vault().adder(3)

    def f(vault):
        return vault.spellings(1, 2, _Vault__k=4, __k=5), _Vault.Inner().read(_Inner__x=2), add(1)

    agrees(f, target, (_Vault(),))
