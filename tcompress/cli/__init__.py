"""The command line. Each command is a module here, imported only when it is needed."""

import atexit
import gc
import importlib
import io
import signal
import sys
import threading
from typing import Any

import click

from tcompress.errors import Error

# Each name is a module of this package that defines a click command of the same name.
COMMANDS: list[str] = [
    "demo",
    "encode",
    "decode",
    "thin",
    "info",
    "verify",
    "stats",
    "tune",
    "report",
    "fit",
    "recover",
    "warmup",
    "plugin",
    "config",
]


class Commands(click.Group):
    """Loads commands lazily, and turns expected failures into one-line messages."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (Error, OSError, MemoryError) as error:
            raise click.ClickException(printable(str(error) or "out of memory")) from error


def printable(text: str) -> str:
    r"""Escape control characters, so that a name from a file cannot drive the terminal.

    >>> print(printable("T\x1b[2J"))
    T\x1b[2J
    """
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tcompress")
def cli() -> None:
    """Error-bounded compression of scientific simulation data."""


def main() -> None:
    """Run as a program."""
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    # Batch schedulers end a job with SIGTERM. As after Ctrl-C, unwinding removes unfinished output.
    signal.signal(signal.SIGTERM, interrupt)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = interrupt_again
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may have letters that the terminal's encoding lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    # Loading numba makes many lasting objects, which the collector would walk often, and again at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        cli(prog_name="tcompress", windows_expand_args=False)  # click would take the * of --var "*" for files
    finally:
        if received:  # A library may have turned the interrupt into another error.
            sys.exit(128 + received[0])


def interrupt_again(unraisable: Any) -> None:
    """Python drops an exception that strikes inside a callback or a finaliser; an interrupt must get through."""
    if unraisable.exc_type is KeyboardInterrupt:
        threading.Timer(0.005, signal.raise_signal, [signal.SIGTERM]).start()
    else:
        sys.__unraisablehook__(unraisable)
