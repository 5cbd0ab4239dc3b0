"""`ovphysx recover`"""

from pathlib import Path
from typing import Annotated

import typer

from ovphysx import Recorder
from ovphysx.cli import output

Folder = Annotated[Path, typer.Argument(metavar="FOLDER", help="What the recording left, named NAME.unfinished-...")]
Out = Annotated[Path, typer.Argument(metavar="OUT", help="The file to write: .npz or USD, as the recording was to be.")]


def recover(folder: Folder, out: Out) -> None:
    """Write the frames of a recording that was cut short."""
    output.say(f"Recovered {output.counted(Recorder.recover(folder, out), 'frame')} in {out}. {folder} can be deleted.")
