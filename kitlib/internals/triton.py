"""Triton's interpreter, for one launch at a time.

Triton's own switch, TRITON_INTERPRET, is read as each `@triton.jit` is applied, to Triton's own
`tl.cumsum` too, and then holds for the whole process. So the interpreter is entered by hand here.

Run on torch 2.11, 2.13 and 2.16.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from kitlib.errors import Unavailable


def interpret(kernel: Any, grid: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """`kernel[grid](*args, **kwargs)` on CPU tensors. Triton is left as it was found."""
    from triton.runtime import Autotuner, Heuristics, JITFunction
    from triton.runtime.interpreter import InterpretedFunction

    while isinstance(kernel, (Autotuner, Heuristics)):
        if isinstance(kernel, Autotuner):  # Timing the interpreter would tell nothing.
            kwargs = kernel.configs[0].all_kwargs() | kwargs
        else:
            for name, rule in kernel.values.items():
                kwargs[name] = rule(dict(zip(kernel.arg_names, args, strict=False)) | kwargs)
        kernel = kernel.fn
    if not isinstance(kernel, (JITFunction, InterpretedFunction)):
        raise TypeError(f"Expected a function decorated with @triton.jit, not {kernel!r}.")
    # A GPU does not warn of a NaN or an overflow, least of all in a lane that is masked off.
    with _nested_calls_interpreted(), np.errstate(all="ignore"):
        InterpretedFunction(kernel.fn)[grid](*args, **kwargs)


def check_types_for_gpu(kernel: Any, args: Sequence[Any], constants: dict[str, Any]) -> None:
    """Run the front end of Triton's compiler, which raises on what only the interpreter takes.

    It needs no GPU, starts no program and writes no file.
    """
    from triton._C.libtriton import ir
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend
    from triton.runtime.jit import JITFunction, mangle_type

    if not isinstance(kernel, JITFunction):  # as when TRITON_INTERPRET is set
        return
    signature = dict(zip(kernel.arg_names, map(mangle_type, args), strict=False))
    source = ASTSource(kernel, signature | dict.fromkeys(constants, "constexpr"), constants)
    target = GPUTarget("cuda", 90, 32)
    backend = make_backend(target)
    options, context = backend.parse_options({}), ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    code_generators = backend.get_codegen_implementation(options)
    source.make_ir(target, options, code_generators, backend.get_module_map(), context)


@contextmanager
def _nested_calls_interpreted() -> Iterator[None]:
    """Let an interpreted kernel call other jitted functions, such as `tl.cumsum`."""
    from triton.runtime import JITFunction, interpreter

    if not hasattr(interpreter, "_LangPatchScope"):
        raise Unavailable("This Triton's interpreter cannot be switched off again: use 3.6 to 3.9.")

    def call(function: Any, *args: Any, **kwargs: Any) -> Any:
        language = interpreter._patch_lang(function.fn)
        try:
            return interpreter.InterpretedFunction(function.fn).rewrite()(*args, **kwargs)
        finally:
            language.restore()

    def bind(function: Any, block: Any, owner: Any = None) -> Any:
        # Triton's compiler makes `block.sum()` a method call. Plain Python needs this to do so.
        return function if block is None else partial(function, block)

    def patch_tensor(tensor: Any, scope: Any, stock: Any = interpreter._patch_lang_tensor) -> None:
        # Triton 3.6 calls int() on an array, which new NumPy refuses: `range(n)` would fail.
        stock(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    patch = interpreter._LangPatchScope()
    patch.set_attr(interpreter, "_patch_lang_tensor", patch_tensor)
    patch.set_attr(JITFunction, "__call__", call)
    patch.set_attr(JITFunction, "__get__", bind)
    try:
        yield
    finally:
        patch.restore()
