"""The `twostack` command: `arguments` become `settings`, and the `pipeline` takes rows from `reading` to `output`.

asked      the flags, each `agg_flag` among them, as one set of features; `uses` and `layout` put it on the columns
whole      its results from all the rows at once
feed       its results a block at a time, on a pipe after a `prelude`; `stepper` gives them at `steps`
selection  --where and --alert
state      what --state keeps, in a `journal`; `seen` recognises old rows, and `migration` reads the first format
axis       times and keys in the forms that are compared; `decimals` keeps those exact
pacing     reading ahead, pauses and the progress bar
files      writing whole or not at all, on any `system`; `plot` draws
faults     what stops a run; `notes` are what does not
"""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence

from twostack import TwostackError
from twostack.cli.arguments import parse
from twostack.cli.faults import tell, worded


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    terminate = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # leave no temporary file
    atexit.register(gc.freeze)  # a last search of the libraries for garbage would be a fifth of a short run
    try:
        settings = parse(argv)
        from twostack.cli.pipeline import run  # Polars takes longer to load than --help should

        signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))  # Polars' handler cannot end a wait on a pipe
        run(settings)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        pass
    except (TwostackError, OSError) as error:
        tell(worded(error))
        return 2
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
