"""The `tideline` command, which is inside the package or under the same prefix."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    """Replaces this process with the command."""
    places = (directory / "bin/tideline" for directory in Path(__file__).parents)
    program = next((place for place in places if place.exists()), None)
    if program is None:
        sys.exit("tideline: the command is not installed with this package")
    # Python ignores these, and the command would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(program, ["tideline", *sys.argv[1:]])


if __name__ == "__main__":
    main()
