"""Names the package of a compiled function that a frame is calling, such as sqlite3's. It has no frame of its own.

The frame's variables are never read. Before Python 3.13, that would add them to any dict that the function got from
`locals()`, and keep alive the objects that it deletes.
"""

import dis
import sys
from functools import lru_cache
from inspect import getattr_static
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MethodDescriptorType, ModuleType

_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_PUBLIC_NAMES = {"builtins": None, "thread": "threading", "posix": "os", "nt": "os"}
_ENTER = "__enter__"


def package_called_by(frame: FrameType) -> str | None:
    """None if it cannot be told. This runs none of the server's code."""
    global_name, attributes = _callee_at(frame.f_code, frame.f_lasti)
    if attributes == (_ENTER,):
        return "threading"  # Of the compiled context managers, only a lock makes its caller wait.
    target = frame.f_globals.get(global_name)
    for name in attributes:
        target = None if target is None else getattr_static(target, name, None)
    if type(target) is BuiltinFunctionType:
        return _public_name(target.__module__ or type(target.__self__).__module__)
    if type(target) is MethodDescriptorType:
        return _public_name(target.__objclass__.__module__)
    if target is not None or not attributes:
        return None
    packages = _packages_with_compiled_method(attributes[-1], len(sys.modules))
    if len(packages) > 1 and None not in packages:
        modules = (value for value in frame.f_globals.copy().values() if type(value) is ModuleType)
        packages &= {_public_name(module.__name__) for module in modules}
    return next(iter(packages)) if len(packages) == 1 else None


@lru_cache(maxsize=128)
def _callee_at(code: CodeType, offset: int) -> tuple[str, tuple[str, ...]]:
    """The global that the called name begins with, if any, and its attributes. `connect().execute` has no global."""
    *earlier, call = [each for each in dis.get_instructions(code) if each.offset <= offset]
    if call.opname == "BEFORE_WITH" or (earlier and earlier[-1].argrepr == _ENTER):
        return "", (_ENTER,)
    attributes: tuple[str, ...] = ()
    if "CALL" in call.opname:
        # What is called begins at the same place in the source as the call, and its arguments do not.
        for each in reversed(earlier):
            if _start(each) != _start(call):
                continue
            if each.opname == "LOAD_GLOBAL":
                return each.argval, attributes
            if each.opname in _ATTRIBUTES:
                attributes = each.argval, *attributes
            elif attributes or each.opname.startswith("LOAD_FAST"):
                break
    return "", attributes


def _start(instruction: dis.Instruction) -> tuple[int | None, int | None] | None:
    return instruction.positions and (instruction.positions.lineno, instruction.positions.col_offset)


@lru_cache(maxsize=128)
def _packages_with_compiled_method(name: str, _modules_loaded: int) -> frozenset[str | None]:
    classes: list[type] = [object]
    packages = set()
    for kind in classes:
        children: list[type] = type.__subclasses__(kind)
        classes += [child for child in children if child.__base__ is kind]
        method = vars(kind).get(name)
        if callable(method) and type(method) not in (FunctionType, staticmethod):
            packages.add(_public_name(str(kind.__module__)))
    return frozenset(packages)


def _public_name(module: str) -> str | None:
    package = module.partition(".")[0].lstrip("_")
    return _PUBLIC_NAMES.get(package, package)
