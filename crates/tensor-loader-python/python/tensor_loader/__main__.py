"""The `tensor-loader` command, also as `python -m tensor_loader`."""

import os
import signal
import sys

from . import _native


def main() -> int:
    """Makes this process behave as the compiled command's would, and runs that."""
    # Python's handler only notes a signal for later. One that the caller ignores has none, and stays ignored.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A file that took the number of a closed stream would get that stream's text.
    for stream in range(3):
        try:
            os.fstat(stream)
        except OSError:
            os.open(os.devnull, os.O_RDWR)
    return _native.run_command(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
