"""The `twostack` command: `arguments` become options, and `run` takes rows from `reading` to `output`."""

import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from twostack import TwostackError
from twostack.cli.arguments import parse
from twostack.cli.faults import printable, worded


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    terminate = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # leave no temporary file
    try:
        options = parse(argv)
        from twostack.cli.run import run  # Polars takes longer to load than --help should

        run(options)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        with suppress(OSError), open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())  # or Python would complain as it flushes at exit
    except TwostackError as error:
        return _refuse(worded(error))
    except OSError as error:
        return _refuse(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    finally:
        signal.signal(signal.SIGTERM, terminate)
    return 0


def _refuse(message: str) -> int:
    print(f"twostack: {printable(message)}", file=sys.stderr)
    return 2
