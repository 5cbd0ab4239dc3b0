"""Makes `python -m ovphysx` the same as the `ovphysx` command."""

import sys

from ovphysx.cli import main

if __name__ == "__main__":
    sys.exit(main())
