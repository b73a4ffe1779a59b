"""The `blastema` command, and how to start it again for worker processes."""

import os
import signal
import sys

from . import _native


def launcher() -> tuple[str, list[str]]:
    """A Python that finds the packages which this one does, and runs none of the user's start-up code."""
    own = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    # The working folder is left out, lest a file in it be taken for one of Python's own modules.
    path = [folder for folder in sys.path if os.path.isabs(folder)] + [own]
    code = f"import sys; sys.path[:] = {path!a}; from blastema._command import main; sys.exit(main())"
    return sys.executable, ["-S", "-c", code]


def main() -> int:
    # Python would hold Ctrl-C back until the command returns. A signal that the parent has ignored stays so.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if hasattr(signal, "SIGXFSZ"):
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    return _native.command(sys.argv[1:], launcher())
