"""Keeps `torch.compile` out of this package.

TorchDynamo would trace our Python and run its NumPy calls as PyTorch operations. That crashes on DLPack and on strided
views, and would round differently where it works. So a call of ours is a graph break, and runs as it does eagerly.

`torch.compiler.disable` does that for one function, but needs PyTorch imported and costs time in every call. Here the
same is set once, when TorchDynamo is imported, or at once if it already was.
"""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import CodeType
from typing import Any, TypeVar

_DYNAMO = "torch._dynamo"
_FOLDERS = "ovphysx", "ovphysx.kernels", "ovphysx.tensors"  # which lie apart in an editable install
_Function = TypeVar("_Function", bound=Callable[..., Any])
_opaque: set[CodeType] = set()


def opaque(function: _Function) -> _Function:
    """Also keep it out of all that this function calls, such as a task's own methods or a step's callbacks."""
    _opaque.add(function.__code__)
    if _DYNAMO in sys.modules:
        _skip_with_callees(function.__code__)
    return function


def _skip_with_callees(code: CodeType) -> None:
    frames = sys.modules["torch._C._dynamo.eval_frame"]
    if hasattr(frames, "set_code_exec_strategy"):  # older releases can skip only whole files
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))


def _register() -> None:
    for package in _FOLDERS:
        sys.modules[_DYNAMO].trace_rules.add(package)
    for code in _opaque:
        _skip_with_callees(code)


class _ImportWatcher:
    """A finder that finds nothing itself, and has `_register` run after TorchDynamo's module."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != _DYNAMO:
            return None
        others = [finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec")]
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_register(module: Any) -> None:
            execute(module)
            if module.__name__ == _DYNAMO:  # a loader may serve several modules
                _register()

        spec.loader.exec_module = execute_and_register
        found: ModuleSpec = spec
        return found


if _DYNAMO in sys.modules:
    _register()
else:
    sys.meta_path.insert(0, _ImportWatcher())
