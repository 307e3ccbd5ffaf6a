"""Numba's decorators as this package uses them, and a disk cache that is never stale.

The cache goes where Numba puts it: NUMBA_CACHE_DIR, else `__pycache__` beside the source, else
the user's cache folder. If none of them is writable, each process compiles for itself.
"""

import ast
import functools
import hashlib
import importlib.util
import sys
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, once for all processes. It runs without the GIL."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # Numba's way to say that no folder is writable
        cache = _QuickCache(function)
        cache._cache_file = _FilePerBuild(Path(cache.cache_path), function)
        compiled._cache = cache
    return compiled


def inline(function: Function) -> Function:
    """Make `function` part of each kernel that calls it."""
    return numba.njit(function, inline="always", error_model="numpy")


def borrowing_inline(function: Function) -> Function:
    """An `inline` for borrowing kernels. It is compiled once, and can stand in any expression."""
    return numba.njit(
        function,
        forceinline=True,
        error_model="numpy",
        _nrt=False,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )


def stored(function: Callable[..., Result]) -> Callable[..., Result]:
    """Keep the results of `function` beside the kernels, by its source and positional arguments."""

    @functools.cache
    @functools.wraps(function)
    def recall(*arguments: Hashable) -> Result:
        try:
            store = _FilePerBuild(Path(FunctionCache(function).cache_path), function)
        except RuntimeError:
            return function(*arguments)
        result = store.load(arguments)
        if result is None:
            result = function(*arguments)
            store.save(arguments, result)
        return result

    return recall


@intrinsic
def prefetch(_context: Any, array: Any, flat_index: Any) -> Any:
    """`prefetch(array, flat_index)` starts loading an element of a contiguous array.

    It is only a hint, so an index out of bounds does no harm.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        byte_pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), byte_pointer)
        prototype = ir.FunctionType(ir.VoidType(), [byte_pointer, int32, int32, int32])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [byte_pointer], prototype)
        for_writing, keep_close, as_data = int32(1), int32(3), int32(1)
        builder.call(hint, [address, for_writing, keep_close, as_data])

    return numba.void(array, numba.intp), emit


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Numba's own prepares to compile before it loads anything, which takes half a second."""

    def load_overload(self, signature: object, target_context: object) -> Any:
        rtsys.initialize(target_context)  # all that compiled code needs
        return self._load_overload(signature, target_context)


class _FilePerBuild:
    """Stores each build under a name made of everything that decides it.

    Numba's own store looks only at the kernel's file, so it misses edits to what is inlined from
    others. It also numbers its entries, so two processes can take one number for different code.
    """

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        self._folder = folder
        self._name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        self._sources = _source_digest(function.__module__)

    def load(self, key: object) -> Any:
        return self._file(key).load(key)

    def save(self, key: object, build: object) -> None:
        with suppress(OSError):  # a full disk only costs the next process a build
            self._file(key).save(key, build)
            self._delete_outdated()

    def _delete_outdated(self) -> None:
        """Delete this function's builds from other sources, and those that name no module."""
        unnamed = f"{self._name.partition('.')[2]}-{'[0-9a-f]' * 20}.*nb[ic]"
        for file in (*self._folder.glob(f"{self._name}-*.nb[ic]"), *self._folder.glob(unnamed)):
            if self._sources[:12] not in file.name:
                file.unlink(missing_ok=True)

    def _file(self, key: object) -> Any:
        identity = repr((key, self._sources, numba.__version__, sys.implementation.cache_tag))
        digest = hashlib.sha256(identity.encode()).hexdigest()
        name = f"{self._name}-{self._sources[:12]}-{digest[:20]}"
        return IndexDataCacheFile(str(self._folder), name, self._sources)


@functools.cache
def _source_digest(module: str) -> str:
    """Hash a module, this one, and all that they import from their own packages, at any depth."""
    sources: dict[str, bytes] = {}
    pending = [module, __name__]
    while pending:
        name = pending.pop()
        file = getattr(sys.modules.get(name), "__file__", None)
        if file and name not in sources:
            sources[name], imports = _read_module(name, file)
            pending += imports
    return hashlib.sha256(b"\0".join(sources[name] for name in sorted(sources))).hexdigest()


@functools.cache
def _read_module(name: str, file: str) -> tuple[bytes, list[str]]:
    """A module's source, and the dotted names that it imports from its own package."""
    source = Path(file).read_bytes()
    parent = sys.modules[name].__package__
    imports: list[str] = []
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Import):
            imports += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            written = "." * statement.level + (statement.module or "")
            origin = importlib.util.resolve_name(written, parent)
            imports += [origin, *(f"{origin}.{alias.name}" for alias in statement.names)]
    package = (parent or name).partition(".")[0]
    return source, [other for other in imports if other.partition(".")[0] == package]


def borrowing_kernel(function: Function) -> Function:
    """A kernel that can neither make nor return an array, and so counts no references.

    Otherwise each inlined helper that takes a tuple of arrays costs two atomic operations for
    each of them, which is up to a third of the merge loop's time.
    """
    compiled = kernel(function)
    cast(Any, compiled).targetoptions["_nrt"] = False
    return compiled
