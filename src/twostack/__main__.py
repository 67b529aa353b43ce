"""`python -m twostack` is the `twostack` command."""

import sys

from twostack.cli import main

if __name__ == "__main__":
    sys.exit(main())
