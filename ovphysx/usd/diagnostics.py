"""Keeps USD's own diagnostics off stderr, and turns its errors into ours."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pxr import Tf, Usd

from ovphysx.tensors.errors import PhysXValueError

# The arguments that mark our private layers, and the C++ names of the parser's rules.
_NOISE = re.compile(r":SDF_FORMAT_ARGS:ovphysx=(\w+|\[\w+\])| matching \S*pxrInternal.*?(?= at )")
_LONGEST_MESSAGE = 400  # a parse error quotes the whole line, which can be megabytes of points


@contextmanager
def usd_errors(subject: str) -> Iterator[None]:
    """Raises an error inside USD as one line that starts with `subject`, and drops USD's warnings."""
    with Tf.DiagnosticTrap() as trap:
        try:
            yield
        except Tf.ErrorException as error:
            raise PhysXValueError(f"{subject}: {commentary(error)}") from None
        finally:
            trap.Clear()


def commentary(error: Tf.ErrorException) -> str:
    try:
        return one_line(error.args[0].commentary)
    except UnicodeDecodeError as undecodable:  # the parser quotes bytes, and may cut a character in two
        return one_line(undecodable.object.decode(errors="replace"))


def one_line(message: str) -> str:
    line = " ".join(_NOISE.sub("", message).split())
    half = _LONGEST_MESSAGE // 2
    return line if len(line) <= _LONGEST_MESSAGE else f"{line[:half]} ... {line[-half:]}"


def refuse_expired(stage: Usd.Stage) -> None:
    """A cache owns the stages that are put into it, so Python's references do not keep such a stage alive."""
    if not stage:
        raise PhysXValueError("the Usd.Stage no longer exists: erasing a stage from a StageCache destroys it")


def stage_name(stage: Usd.Stage) -> str:
    layer = stage.GetRootLayer()
    return str(layer.realPath or layer.identifier)
