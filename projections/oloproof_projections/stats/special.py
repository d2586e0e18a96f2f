"""The special functions that the statistics take from SciPy.

They are compiled, and load in a tenth of the time of the package `scipy.special`, whose support for
other array libraries imports all of NumPy down to its Fortran parser. That is a quarter of a small
run, so they are loaded without the package where SciPy allows it.
"""

import sys
import threading
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from typing import TYPE_CHECKING, Any

__all__ = ["betainc", "betaincinv", "gammaincinv", "gammaln", "ndtr", "ndtri", "xlog1py", "xlogy"]

_PACKAGE = "scipy.special"


def _load_compiled() -> list[Any] | None:
    """Python imports a module only through its package, so an empty one stands in meanwhile."""
    if not (spec := find_spec(_PACKAGE)):
        return None
    loader, loaded = threading.get_ident(), threading.Event()

    def from_real_package(name: str) -> Any:
        """For a thread of the app that imports the package just then."""
        if threading.get_ident() == loader and not loaded.is_set():
            raise AttributeError(name)
        loaded.wait()
        return getattr(import_module(_PACKAGE), name)

    stand_in = module_from_spec(spec)
    vars(stand_in)["__getattr__"] = from_real_package
    if sys.modules.setdefault(_PACKAGE, stand_in) is not stand_in:
        return None
    try:
        compiled = import_module(f"{_PACKAGE}._ufuncs")
        return [getattr(compiled, name) for name in __all__]
    except (ImportError, AttributeError):  # SciPy does not promise to keep them there
        return None
    finally:
        del sys.modules[_PACKAGE]
        loaded.set()


if TYPE_CHECKING or _PACKAGE in sys.modules or not (_functions := _load_compiled()):
    from scipy.special import betainc, betaincinv, gammaincinv, gammaln, ndtr, ndtri, xlog1py, xlogy
else:
    globals().update(zip(__all__, _functions, strict=True))
