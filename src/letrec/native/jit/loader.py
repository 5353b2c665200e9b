"""Object code and what it is linked against, and the libraries that all programs share."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from letrec.cache import environment, folder, recipes
from letrec.dataclass import dataclass
from letrec.locks import compiling, uninterrupted
from letrec.native.jit import linker
from letrec.native.target import Target

if TYPE_CHECKING:
    from letrec.native.assembly import Module


@dataclass(frozen=True)
class Image:
    """Object code that any process can load.

    Its undefined symbols are the runtime's, the process's, `objects`, and what `symbols` find.
    """

    code: bytes
    exports: tuple[str, ...]
    objects: Mapping[str, Any]
    symbols: Mapping[str, Callable[[], int]]

    @classmethod
    def of(cls, module: "Module", code: bytes, *exports: str) -> "Image":
        return cls(code, exports, module.objects, module.symbols)

    def link(self, against: Mapping[str, int]) -> linker.Library:
        """Load the code. This image must outlive it, since it keeps the objects alive."""
        objects = {name: id(value) for name, value in self.objects.items()}
        symbols = {name: find() for name, find in self.symbols.items()}
        return linker.Library(self.code, {**against, **objects, **symbols}, self.exports)

    def recipe(self, known: Mapping[int, int]) -> Any:
        """All but the code, as JSON."""
        imports = tuple(self.objects.items()), tuple(self.symbols.items())
        return recipes.write((self.exports, *imports), known)

    @classmethod
    def follow(cls, recipe: Any, code: bytes, known: Sequence[Any]) -> "Image":
        exports, objects, symbols = recipes.follow(recipe, known)
        return cls(code, exports, dict(objects), dict(symbols))


@dataclass(frozen=True)
class Shared:
    """A library that stays loaded, whose `Image` is `function(*args)` in the `module` named.

    That module is only imported if the library is not in the cache.
    """

    module: str
    function: str
    args: tuple[Any, ...] = ()
    uses_runtime: bool = True

    @property
    def is_loaded(self) -> bool:
        return self in _loaded

    def addresses(self) -> dict[str, int]:
        if self not in _loaded:
            with compiling, uninterrupted():
                if self not in _loaded:
                    image = self._image()
                    library = image.link(RUNTIME.addresses() if self.uses_runtime else {})
                    library.pin()
                    _loaded[self] = library.addresses, image
        return _loaded[self][0]

    def address(self, name: str) -> int:
        return self.addresses()[name]

    def _image(self) -> Image:
        key = environment.key(linker.identity(Target()), recipes.write(self, {}))
        if key and (entry := folder.read_shipped(linker.PREBUILT, f"library-{key}")):
            return Image.follow(*entry, [])
        if key and (entry := folder.read(f"library-{key}")):
            folder.mark_used(f"library-{key}")
            return Image.follow(*entry, [])
        image: Image = recipes.find(self.module, self.function)(*self.args)
        if key and environment.is_as_imported():
            folder.write(f"library-{key}", image.recipe({}), image.code)
        return image


_loaded: dict[Shared, tuple[dict[str, int], Image]] = {}

RUNTIME = Shared("letrec.native.python.routines", "image", uses_runtime=False)
