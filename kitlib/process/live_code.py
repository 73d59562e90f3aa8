"""Put an edit into a process that has loaded the file already, where that changes nothing else.

A function that has not run yet has left no trace: no registration, no cached value, no closure.
Giving it new code is then the same as having loaded the new file. So the loading is recorded, and
an edit is taken in only if every piece of code that ran is still the same.
"""

import cProfile
import dis
import gc
import inspect
import linecache
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

# Code objects compare by their contents, so these go by their identity.
_has_run: dict[int, CodeType] = {}
_functions: dict[int, list[FunctionType]] = {}
_modules: dict[str, list[CodeType]] = {}  # a file's code, for each time that it was loaded
_taken_in: dict[str, bytes] = {}
_profile = cProfile.Profile(builtins=False, subcalls=False)
_find_source = inspect.findsource


class _Unsure(Exception):
    """The edit changes code that has run."""


def start_recording() -> None:
    """Name this first in a server's preloading, and `stop_recording` last."""
    inspect.findsource = _note_source_read  # type: ignore[assignment]
    _profile.enable(builtins=False, subcalls=False)


def stop_recording() -> None:
    _profile.disable()
    inspect.findsource = _find_source
    for entry in _profile.getstats():
        if isinstance(code := entry.code, CodeType):
            _has_run[id(code)] = code
            if code.co_name == "<module>":
                _modules.setdefault(code.co_filename, []).append(code)
    _profile.clear()
    for each in gc.get_objects():
        if type(each) is FunctionType:
            _functions.setdefault(id(each.__code__), []).append(each)


def _note_source_read(target: Any) -> Any:
    """A decorator that reads a function's source, as a JIT does, has used it without running it."""
    if type(target) is FunctionType:
        _has_run[id(target.__code__)] = target.__code__
    return _find_source(target)


def take_in(file: str, source: bytes) -> bool:
    """Behave from now on as if the file had held this source. If unsure, change nothing."""
    if _taken_in.get(file) == source:
        return True
    if len(_modules.get(file, ())) != 1:
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            module = compile(source, file, "exec", dont_inherit=True)
        pairs = list(_old_and_new(_modules[file][0], module))
    except (SyntaxError, ValueError, _Unsure):
        return False
    for old, new in pairs:
        _functions[id(new)] = _functions.pop(id(old), [])
        for function in _functions[id(new)]:
            function.__code__ = new
        if _has_run.pop(id(old), None):
            _has_run[id(new)] = new
    _modules[file], _taken_in[file] = [module], source
    linecache.cache.pop(file, None)
    return True


def _old_and_new(old: CodeType, new: CodeType) -> Iterator[tuple[CodeType, CodeType]]:
    """Unchanged code is paired too, since its lines may have moved."""
    is_generator = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
    if old.co_freevars != new.co_freevars or (old.co_flags ^ new.co_flags) & is_generator:
        raise _Unsure
    if _parameters(old) != _parameters(new):  # a decorator may have read the signature
        raise _Unsure
    yield old, new
    if id(old) in _has_run:
        if _steps(old) != _steps(new):
            raise _Unsure
        for pair in zip(_nested(old), _nested(new), strict=True):
            yield from _old_and_new(*pair)


def _parameters(code: CodeType) -> tuple[object, ...]:
    stars = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    return inspect.getargs(code), code.co_posonlyargcount, code.co_kwonlyargcount, stars


def _nested(code: CodeType) -> list[CodeType]:
    return [each for each in code.co_consts if isinstance(each, CodeType)]


def _steps(code: CodeType) -> tuple[object, ...]:
    """What the code does, apart from its line numbers and the bodies of the functions in it."""
    names = code.co_names, code.co_varnames, code.co_cellvars, code.co_exceptiontable
    if "__firstlineno__" not in code.co_names:
        return names, code.co_code, [_constant(each) for each in code.co_consts]
    # From Python 3.13 the body of a class stores the number of its first line.
    steps = [(each.opname, _constant(each.argval)) for each in dis.get_instructions(code)]
    del steps[steps.index(("STORE_NAME", _constant("__firstlineno__"))) - 1]
    return names, steps


def _constant(value: object) -> object:
    if isinstance(value, CodeType):
        return value.co_qualname
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    return repr(value)  # 1, 1.0 and True are equal, and are not the same
