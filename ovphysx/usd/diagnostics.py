"""Turns USD's errors into ours, keeps its warnings off stderr, and stores an importer's warnings in its stage."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pxr import Tf, Usd, Vt

from ovphysx.files import one_line
from ovphysx.tensors.errors import PhysXValueError

# The arguments that mark our private layers, and the C++ names of the parser's rules.
_NOISE = re.compile(r":SDF_FORMAT_ARGS:ovphysx=(\w+|\[\w+\])| matching \S*pxrInternal.*?(?= at )")
_KEY = "ovphysxImportWarnings"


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
        return usd_line(error.args[0].commentary)
    except UnicodeDecodeError as undecodable:  # the parser quotes bytes, and may cut a character in two
        return usd_line(undecodable.object.decode(errors="backslashreplace"))


def usd_line(message: str) -> str:
    """A message of USD's as one line, without its internal names."""
    return one_line(_NOISE.sub("", message))


def refuse_expired(stage: Usd.Stage) -> None:
    """A cache owns the stages that are put into it, so Python's references do not keep such a stage alive."""
    if not stage:
        raise PhysXValueError("the Usd.Stage no longer exists: erasing a stage from a StageCache destroys it")


def stage_name(stage: Usd.Stage) -> str:
    layer = stage.GetRootLayer()
    return str(layer.realPath or layer.identifier)


def keep_notes(stage: Usd.Stage, notes: Sequence[tuple[str, str]]) -> None:
    """Each note is a prim's path and a text."""
    if notes:
        stage.GetRootLayer().customLayerData = {_KEY: Vt.StringArray([f"{path}: {text}" for path, text in notes])}


def read_notes(stage: Usd.Stage) -> list[str]:
    notes = stage.GetRootLayer().customLayerData.get(_KEY)
    return list(notes) if isinstance(notes, Vt.StringArray) else []
