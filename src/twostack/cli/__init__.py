"""The `twostack` command: `arguments` become options, and `run` takes rows from `reading` to `output`."""

import os
import signal
import sys
from collections.abc import Sequence

from twostack import TwostackError
from twostack.cli.arguments import parse
from twostack.cli.faults import printable, worded


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    terminate = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # leave no temporary file
    try:
        options = parse(argv)
        from twostack.cli.run import run  # Polars takes longer to load than --help should

        signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))  # Polars' handler cannot end a wait on a pipe
        run(options)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        pass
    except TwostackError as error:
        return _refuse(worded(error))
    except OSError as error:
        return _refuse(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    finally:
        signal.signal(signal.SIGTERM, terminate)
        _drop_unwritable_output()
    return 0


def _drop_unwritable_output() -> None:
    """Python would try it again at exit, complain, and change the status."""
    try:
        print(end="", flush=True)
    except OSError:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())


def _refuse(message: str) -> int:
    print(f"twostack: {printable(message)}", file=sys.stderr)
    return 2
