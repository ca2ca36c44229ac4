"""Says what an exception is and where the server's own code raised it."""

from traceback import walk_tb
from types import CodeType

from mcpsight.record.protocol.calls import Raised
from mcpsight.record.taps.inprocess.frames import SDKS, is_own, module_of, place_of, tool_package, valid

_LONGEST_CHAIN = 20
_MOST_FRAMES = 20
_MOST_CONSTANTS = 64


def raised_by(error: BaseException) -> Raised:
    lines = list(walk_tb(error.__traceback__))
    for _ in range(_LONGEST_CHAIN):
        # The SDKs wrap a tool's exception in their own, and so does a task group, whose first stands for them all.
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        elif error.__cause__ and type(error).__module__.partition(".")[0] in SDKS:
            error = error.__cause__
        else:
            break
        lines += walk_tb(error.__traceback__)
    modules = [module_of(frame) for frame, _ in lines]
    package = tool_package(modules)
    own = [line for line, module in zip(lines, modules, strict=True) if is_own(module, package)][-_MOST_FRAMES:]
    stack = [place_of(*line) for line in own]
    raisers = dict.fromkeys(frame for frame, _ in own[-1:] + lines[-1:])
    constants = [text for frame in raisers for text in constants_of(frame.f_code)]
    return Raised(type(error).__name__, valid(str(error)[:4096]), stack[-1] if stack else None, stack, constants)


def constants_of(code: CodeType) -> list[str]:
    return [valid(text) for text in code.co_consts if type(text) is str][:_MOST_CONSTANTS]
