"""`fdde evaluate`, which is also evaluate.py."""

import argparse
from pathlib import Path
from typing import get_args

from fdde.commands.options import add_cluster_option, add_model_options
from fdde.config import Protocol
from fdde.errors import FddeError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", required=True, help="an RGB-D folder, a CSV of pairs, NYU's files, or tfds")
    add_model_options(parser)
    parser.add_argument("--predictions", type=Path, metavar="DIR", help="score these depth files instead of a model")
    parser.add_argument("--protocol", choices=get_args(Protocol), help="default: paper for NYU, full for other data")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the scores here")
    parser.add_argument("--max-images", type=int, metavar="N", help="score this many, evenly spread")
    parser.add_argument("--depth", choices=("inpainted", "raw"), default="inpainted", help="of NYU's labelled .mat")
    parser.add_argument("--depth-units-per-metre", type=float, metavar="U", help="of the data's depth files")
    add_cluster_option(parser)


def run(args: argparse.Namespace) -> int:
    if args.model and args.predictions:
        raise FddeError("give --model or --predictions, not both")
    if args.json and args.json.is_dir():
        raise FddeError(f"--json {args.json} is a folder")

    from fdde.data.sources import open_frames
    from fdde.data.splits import spread_subset
    from fdde.devices import is_first_process, join_cluster
    from fdde.evaluation.metrics import write_scores
    from fdde.evaluation.saved_predictions import evaluate_predictions
    from fdde.evaluation.scoring import evaluate
    from fdde.model_file import load

    if args.distributed:
        join_cluster()
    frames = open_frames(args.data, "test", depth=args.depth, depth_units_per_metre=args.depth_units_per_metre)
    frames = spread_subset(frames, args.max_images)
    if args.predictions:
        scores = evaluate_predictions(args.predictions, frames, args.protocol)
    else:
        scores = evaluate(load(args.model), frames, args.protocol, args.quality, refine=args.refine)
    if is_first_process():
        print(scores)
        if args.json:
            write_scores(args.json, scores)
    return 0
