"""Carries an importer's warnings in the stage that it made, for the loader to give with its own."""

from collections.abc import Sequence

from pxr import Usd, Vt

_KEY = "ovphysxImportWarnings"


def keep_notes(stage: Usd.Stage, notes: Sequence[tuple[str, str]]) -> None:
    """Each note is a prim's path and a text."""
    if notes:
        stage.GetRootLayer().customLayerData = {_KEY: Vt.StringArray([f"{path}: {text}" for path, text in notes])}


def read_notes(stage: Usd.Stage) -> list[str]:
    notes = stage.GetRootLayer().customLayerData.get(_KEY)
    return list(notes) if isinstance(notes, Vt.StringArray) else []
