"""The special functions that the statistics take from SciPy.

They are compiled, and load in a tenth of the time of the package `scipy.special`, whose support for
other array libraries imports all of NumPy down to its Fortran parser. That is a quarter of a small
run, so they are loaded without the package where SciPy allows it.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

__all__ = ["betainc", "betaincinv", "gammaincinv", "gammaln", "ndtr", "ndtri", "xlog1py", "xlogy"]

_PACKAGE = "scipy.special"


@contextmanager
def _left_empty(package: str) -> Iterator[bool]:
    """Python imports a module only through its package, so an empty one stands in meanwhile.
    False if the real one is there already."""
    loader, loaded = threading.get_ident(), threading.Event()

    def from_real_package(name: str) -> Any:
        """For a thread of the app that imports the package just then."""
        if threading.get_ident() == loader and not loaded.is_set():
            raise AttributeError(name)
        loaded.wait()
        return getattr(import_module(package), name)

    if package in sys.modules or not (spec := find_spec(package)):
        yield False
        return
    stand_in = module_from_spec(spec)
    vars(stand_in)["__getattr__"] = from_real_package
    if sys.modules.setdefault(package, stand_in) is not stand_in:
        yield False
        return
    try:
        yield True
    finally:
        # Its public modules are to be imported again, which makes them attributes of the real one.
        for name, module in list(vars(stand_in).items()):
            if isinstance(module, ModuleType) and not name.startswith("_"):
                sys.modules.pop(f"{package}.{name}", None)
        del sys.modules[package]
        loaded.set()


def _load_compiled() -> list[Any] | None:
    """From SciPy 1.18 they link to LAPACK, through a package that is as slow to import."""
    with _left_empty(_PACKAGE) as is_empty, _left_empty("scipy.linalg"):
        try:
            compiled = import_module(f"{_PACKAGE}._ufuncs") if is_empty else None
            return [getattr(compiled, name) for name in __all__] if compiled else None
        except (ImportError, AttributeError):  # SciPy does not promise to keep them there
            return None


if TYPE_CHECKING or _PACKAGE in sys.modules or not (_functions := _load_compiled()):
    from scipy.special import betainc, betaincinv, gammaincinv, gammaln, ndtr, ndtri, xlog1py, xlogy
else:
    globals().update(zip(__all__, _functions, strict=True))
