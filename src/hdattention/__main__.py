"""`python -m hdattention` is the `hdattention` command."""

import sys

from hdattention.cli import main

if __name__ == "__main__":
    sys.exit(main())
