"""The `sweepkit` command. Commands import their libraries when they run, so --help is instant."""

import signal
import sys

import typer

from sweepkit.cli import choosing, training, upkeep, using
from sweepkit.errors import SweepkitError
from sweepkit.system import process
from sweepkit.system.privacy import redact

app = typer.Typer(
    help="From labelled files to the best fine-tuned model, with a score you can trust.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(training.app)
app.add_typer(using.app)
app.add_typer(choosing.app)
app.add_typer(upkeep.app)


def main() -> None:
    process.own()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except (SweepkitError, OSError) as error:
        print(f"Error: {redact(str(error))}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))
    except Exception:
        import traceback

        sys.exit(redact(traceback.format_exc()))
