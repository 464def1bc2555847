"""The one way in which the project compiles a kernel."""

import gc
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function, voidptr_t
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """Numba runs Python to hand back each array of a tuple, and mangles a Ctrl-C raised there.

    It comes out as a `SystemError`, or is lost and leaves a null in the tuple, which would crash.
    """

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            answer = CPUDispatcher.__call__(self, *args, **kwargs)
        except SystemError as error:
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None
        if type(answer) is tuple and len(gc.get_referents(answer)) < len(answer):
            del answer  # A debugger would read it.
            raise KeyboardInterrupt
        return answer

    def compile(self, signature: Any) -> Any:
        """Numba makes so many objects that collecting them would slow it."""
        collects = gc.isenabled()
        gc.disable()
        try:
            return CPUDispatcher.compile(self, signature)
        finally:
            if collects:
                gc.enable()


def kernel(function: Function) -> Function:
    """Compile on first call, without the GIL, and keep the machine code if there is a place to."""
    return _compiled(function)


def loop(function: Function) -> Function:
    """A kernel that makes no array and calls only such kernels.

    With no references to count, it compiles sooner.
    """
    return _compiled(function, _nrt=False)


def step(function: Function) -> Function:
    """A `loop` that only kernels call, which spares it the wrapper that Python needs."""
    return _compiled(function, _nrt=False, no_cpython_wrapper=not numba.config.DISABLE_JIT)


def _compiled(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Numba found no writable cache folder.
        compiled = numba.njit(**options)(function)
    if isinstance(compiled, CPUDispatcher):  # It is not under NUMBA_DISABLE_JIT.
        compiled.__class__ = _Kernel
    return cast(Function, compiled)


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, array: Any, position: Any) -> Any:
    """In a kernel, start to load an item of a contiguous array, counted flat. Any position is safe.

    A loop whose branches cannot be predicted otherwise waits out each miss of the cache in turn.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], signature.args[1], numba.intp)
        address, word = builder.bitcast(builder.gep(data, [offset]), voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [voidptr_t, word, word, word])
        fetch = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [address, word(0), word(3), word(1)])  # to read, keep, as data
        return context.get_dummy_value()

    return numba.void(array, position), emit


prefetch: Any = (lambda array, position: None) if numba.config.DISABLE_JIT else _prefetch
