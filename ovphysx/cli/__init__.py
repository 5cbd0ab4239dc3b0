"""The `ovphysx` command. Its subcommands are in `commands`."""

import signal
import sys
from collections.abc import Sequence

import typer

from ovphysx import PhysXError
from ovphysx.cli import output
from ovphysx.cli.commands import bench, compare, demo, doctor, inspect, program, run, training, view
from ovphysx.cli.interruption import interruptible

__all__ = ["main"]

_app = typer.Typer(
    help="Batched rigid-body physics: USD in, thousands of worlds stepped at once.",
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    run.run,
    inspect.inspect,
    view.view,
    run.recover,
    demo.demo,
    bench.bench,
    compare.compare,
    training.train,
    training.play,
    training.export,
    program.program,
    doctor.doctor,
):
    _app.command()(_command)


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status. Bad input is one line on stderr; only a fault of our own is a traceback."""
    arguments = sys.argv[1:] if arguments is None else arguments
    output.escape_unprintable()
    try:
        with output.warnings_as_lines(), interruptible():
            status = typer.main.get_command(_app).main(arguments or ["--help"], "ovphysx", standalone_mode=False)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except typer.TyperException as error:
        output.report("error", error.format_message())
        return error.exit_code
    except (PhysXError, OSError) as error:
        output.report("error", str(error))
        return 1
    except MemoryError:
        output.report("error", "out of memory: use fewer worlds or a smaller scene")
        return 1
    return status or 0
