"""Kernels that only borrow their arrays."""

from typing import Any, cast

from tokenloom.runtime.kernels import Function, kernel


def borrowing_kernel(function: Function) -> Function:
    """A kernel that can neither make nor return an array, and so counts no references.

    Otherwise each inlined helper that takes a tuple of arrays costs two atomic operations for
    each of them, which is up to a third of the merge loop's time.
    """
    compiled = kernel(function)
    cast(Any, compiled).targetoptions["_nrt"] = False
    return compiled
