"""Names the package of a compiled function that a frame is calling, such as sqlite3's. It has no frame of its own."""

import dis
from functools import lru_cache
from inspect import getattr_static
from types import BuiltinFunctionType, CodeType, FrameType, MethodDescriptorType

_VARIABLES = ("LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF", "LOAD_NAME")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_PUBLIC_NAMES = {"builtins": None, "thread": "threading", "posix": "os", "nt": "os"}


def package_called_by(frame: FrameType) -> str | None:
    """Follows a name such as `self.db.execute`, and runs none of the server's code to do so."""
    variable, *attributes = _callee_at(frame.f_code, frame.f_lasti) or ("",)
    is_local = variable in (*frame.f_code.co_varnames, *frame.f_code.co_cellvars, *frame.f_code.co_freevars)
    target = (frame.f_locals if is_local else frame.f_globals).get(variable)
    for name in attributes:
        target = getattr_static(target, name, None)
    if type(target) is BuiltinFunctionType:
        module = target.__module__ or type(target.__self__).__module__
    elif type(target) is MethodDescriptorType:
        module = target.__objclass__.__module__
    else:
        return None
    package = module.partition(".")[0].lstrip("_")
    return _PUBLIC_NAMES.get(package, package)


@lru_cache(maxsize=128)
def _callee_at(code: CodeType, offset: int) -> tuple[str, ...]:
    """The dotted name that the call at this offset begins with. Empty if the instruction there is no call."""
    *earlier, call = [each for each in dis.get_instructions(code) if each.offset <= offset]
    if "CALL" not in call.opname:
        return ()
    # The name is the first thing that the call's expression loads, and begins at the same place in the source.
    names: list[str] = []
    for instruction in earlier:
        if not names and instruction.opname.startswith(_VARIABLES) and _start(instruction) == _start(call):
            names.append(str(instruction.argval))
        elif names and instruction.opname in _ATTRIBUTES:
            names.append(instruction.argval)
        elif names:
            break
    return tuple(names)


def _start(instruction: dis.Instruction) -> tuple[int | None, int | None] | None:
    return instruction.positions and (instruction.positions.lineno, instruction.positions.col_offset)
