"""The frame that Dynamo is compiling, and where the user's code is in it."""

import time
from collections.abc import Mapping
from traceback import FrameSummary
from types import CodeType
from typing import Any, Final

from torch._dynamo import external_utils
from torch._dynamo.resume_execution import ContinueExecutionCache
from torch._dynamo.utils import orig_code_map

from d2s_logging._core.code import Site, code_of, name_of, site_of
from d2s_logging._core.conversion import Conversion, current
from d2s_logging._engines.kit.places import definition, frames, is_user_file

ENGINE: Final = "torch.dynamo"
COMPREHENSIONS: Final = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")


class Frame(Conversion):
    """A function, or the rest of one after a graph break."""

    def __init__(self, code: CodeType, variables: Mapping[str, Any]) -> None:
        self.code, self.original = code, _original(code)
        self.resumed = code is not self.original
        # What torch won't take as a frame, such as its own layers, it calls from a shared wrapper.
        self.wrapped = code.co_filename == external_utils.__file__ and "fn" in variables
        target = variables["fn"] if self.wrapped else self.original
        super().__init__(ENGINE, definition(target))
        self.written = code_of(target)
        self.codes = {self.original}  # and those that were inlined
        self.breaks = self.graphs = 0
        self.last_change = ""
        self.started = time.perf_counter()

    def user_stack(self, error: BaseException) -> list[Site]:
        """The user's lines among those that were being traced, outermost first."""
        sites: list[Site] = []
        for entry in getattr(error, "real_stack", None) or ():
            if is_user_file(entry.filename):
                name = self._name(entry)
                if sites and name in COMPREHENSIONS:
                    name = sites.pop().function or name
                sites.append(Site(name, entry.filename, entry.lineno))
        return sites

    def call(self) -> Site:
        """The function, at the line that called it. The rest of one is called by its own start."""
        for frame in frames():
            code = frame.f_code
            start = self.resumed and _original(code) is self.original
            if is_user_file(code.co_filename) and not start:
                return Site(self.site.function, code.co_filename, frame.f_lineno)
        return self.site

    def _name(self, entry: FrameSummary) -> str:
        """Dynamo's stacks have bare names: `forward`, `torch_dynamo_resume_in_forward_at_12`."""
        if self.resumed and entry.name == self.code.co_name:
            return name_of(self.original)
        before = [
            code
            for code in self.codes
            if (code.co_name, code.co_filename) == (entry.name, entry.filename)
            and code.co_firstlineno <= (entry.lineno or 0)
        ]
        return name_of(max(before, key=lambda code: code.co_firstlineno, default=entry.name))


def running() -> Frame | None:
    conversion = current(ENGINE)
    return conversion if isinstance(conversion, Frame) else None


def traced_line(tracer: Any) -> Site:
    """The innermost line of the user's that a tracer, or one that it is inlined in, has reached."""
    while tracer is not None:
        code = tracer.f_code
        if is_user_file(code.co_filename) and code.co_name not in COMPREHENSIONS:
            return site_of(_original(code), tracer.lineno)
        tracer = tracer.parent
    return calling_line()


def calling_line() -> Site:
    """`caller`, with the function's own name if the rest of it is running."""
    for frame in frames():
        if is_user_file(frame.f_code.co_filename):
            return site_of(_original(frame.f_code), frame.f_lineno)
    return Site()


def is_outermost() -> bool:
    """Whether no code of the user's is running between `torch.compile`'s wrapper and here."""
    for frame in frames():
        if frame.f_code.co_name == "compile_wrapper":
            return True
        if is_user_file(frame.f_code.co_filename):
            break
    return False


def _original(code: CodeType) -> CodeType:
    """The user's code behind Dynamo's rewrite of it, or behind the rest of it after a break."""
    code = orig_code_map.get(code, code)
    resumed = ContinueExecutionCache.generated_code_metadata.get(code)
    return resumed.code if resumed else code
