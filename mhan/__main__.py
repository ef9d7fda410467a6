"""`python -m mhan`."""

import sys

from mhan.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
