"""How kernels are compiled and cached."""

import functools
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger(__name__)

# A cast inside kernels. It also stops Numba from compiling a callee a second time for a literal such as 0.
Int: Callable[[Any], int] = numba.int64

# Plain fastmath=True would also assume that no NaN exists, and so hide a diverged run.
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}, "no_cfunc_wrapper": True}


@functools.cache
def _sources_digest() -> str:
    """Covers every file with compiled code: Numba's own stamp misses a callee in another file, and the options."""
    digest = hashlib.sha256(repr(numba.config.BOUNDSCHECK).encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        source = path.read_bytes()
        if b"from embedjit.jit" in source or b"from numba" in source:
            digest.update(source)
    return digest.hexdigest()


@functools.cache
def _announce_compilation() -> None:
    log.info("Compiling for this machine, which takes up to 15 s. Later runs reuse the result.")


@functools.cache
def _announce_no_cache() -> None:
    log.warning("Compiling on every run, because no folder for the result is writable. Set NUMBA_CACHE_DIR to one.")


class _Cache(FunctionCache):
    """Numba's disk cache, keyed on all kernel sources. Trouble with it costs a compilation, never the run."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _sources_digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            compiled = super().load_overload(signature, context)
        except Exception:  # A cut file can fail to unpickle in any way.
            compiled = None
            self._write(self.flush)
        if compiled is None:
            _announce_compilation()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._write(functools.partial(super().save_overload, signature, compiled))

    @staticmethod
    def _write(action: Callable[[], None]) -> None:
        try:
            action()
        except Exception as error:
            log.debug("Could not write the kernel cache: %s", error)


def _cached(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    try:
        dispatcher._cache = _Cache(function)
    except RuntimeError:
        _announce_no_cache()
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """A function that Python calls. It releases the GIL and allocates nothing: the caller brings the arrays."""
    return _cached(function, _nrt=False)


def parallel_kernel(function: Function) -> Function:
    """A thin `prange` loop over a `kernel`. Call it only where `threads.may_use_numba_threads()`."""
    return _cached(function, parallel=True)


def inline(function: Function) -> Function:
    """A piece of a kernel, compiled into its callers."""
    return cast(Function, numba.njit(_nrt=False, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """A piece of a kernel that is too large to copy into each caller."""
    return cast(Function, numba.njit(_nrt=False, no_cpython_wrapper=True, **_OPTIONS)(function))
