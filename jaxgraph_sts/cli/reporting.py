"""How every command talks: results on stdout, progress and errors on stderr, and no tracebacks for bad input."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Callable

from jaxgraph_sts.cli.process import collect_garbage_rarely, take_gpu_memory_as_needed
from jaxgraph_sts.errors import InputError


def _show_warning(message: Warning | str, *where: object, **more: object) -> None:
    """Prints the message alone, since a line of our source means nothing to a command's user."""
    print(f"warning: {message}", file=sys.stderr)


def run_command(command: Callable[[], None]) -> int:
    """Runs a command with its logging set up, and returns the exit status."""
    collect_garbage_rarely()
    take_gpu_memory_as_needed()
    logger = logging.getLogger("jaxgraph_sts")
    handler = logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # Orbax gives the root logger a handler, which would repeat every line.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            command()
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes stdout once more at exit, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
    return 0
