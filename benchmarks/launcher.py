"""Runs a command, and writes its seconds and its peak resident megabytes to a file."""

import os
import sys
import time

figures, *command = sys.argv[1:]
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
with open(figures, "w") as file:  # noqa: PTH123
    print(time.perf_counter() - started, usage.ru_maxrss / 1024, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
