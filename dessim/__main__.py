"""The `dessim` command as a process: settings that suit one short run, and that a library must not impose."""

import gc
import io
import os
import signal
import sys
from typing import NoReturn


def main() -> NoReturn:
    # OpenBLAS starts a spinning thread per core as numpy loads, and the simulator has no work for them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Nearly all that a run allocates lives until its end, so frequent collections would find nothing to free.
    gc.set_threshold(1_000_000)
    # Leaving by an exception removes the drafts of output files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

    try:
        from dessim.cli import run

        status = run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("dessim: interrupted", file=sys.stderr)
        status = 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader left, as `head` does. Python flushes stdout once more at exit, which must not complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    gc.freeze()  # spares the interpreter a last walk over every object
    sys.exit(status)


if __name__ == "__main__":
    main()
