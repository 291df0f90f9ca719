"""One contestant in a process of its own: `python worker.py MODULE CASE FOLDER`.

It prepares and warms up, then runs once for each line that it reads, so that contestants can take turns.
"""

import importlib
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    module, case, folder = sys.argv[1:]
    answers, sys.stdout = sys.stdout, sys.stderr  # libraries print
    run = getattr(importlib.import_module(module), case)(Path(folder))
    run()
    print("ready", file=answers, flush=True)
    for _ in sys.stdin:
        started = time.perf_counter()
        run()
        print(time.perf_counter() - started, file=answers, flush=True)
