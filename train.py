"""python train.py --config configs/den.py [--data D] [--workdir RUN] [any field of the config]"""

import sys

from fdde.cli import run_program

if __name__ == "__main__":
    run_program(["train", *sys.argv[1:]])
