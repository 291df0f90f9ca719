"""`python mishaps.py MISHAP ARGUMENTS...` runs `fdde ARGUMENTS...` and has something happen at a chosen moment."""

import os
import pathlib
import resource
import signal
import sys

from fdde.cli import main
from fdde.training import fdc_fit, loop


def before(owner, name, when, action):
    original = getattr(owner, name)

    def patched(*args, **kwargs):
        if when(*args, **kwargs):
            action()
        return original(*args, **kwargs)

    setattr(owner, name, patched)


def send(number):
    return lambda: os.kill(os.getpid(), number)


def fill_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))


if __name__ == "__main__":
    what, _, moment = sys.argv[1].partition("@")
    action = fill_disk if what == "full" else send(getattr(signal, what))
    if moment == "fit":
        before(fdc_fit, "checked_fit", lambda *_: True, action)
    elif moment == "model":
        before(pathlib.Path, "replace", lambda _, target: target.name == "model.safetensors", action)
    elif moment.startswith("save"):  # the checkpoint's files are written, and it is about to be renamed into place
        before(os, "rename", lambda _, target, **__: pathlib.Path(target).name == moment.removeprefix("save"), action)
    else:
        before(loop.Monitor, "record_step", lambda _, step, *__, **___: step == int(moment), action)
    sys.exit(main(sys.argv[2:]))
