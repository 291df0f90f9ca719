"""`fdde train`, which is also train.py."""

import argparse
import dataclasses

from fdde.commands.options import add_cluster_option, add_config_options, configured, print_config
from fdde.presets import PRESETS
from fdde.settings import load_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", required=True, help=f"a Python file, or a preset: {', '.join(PRESETS)}")
    parser.add_argument("--data", help="an RGB-D folder, a CSV of pairs, NYU's files, or tfds")
    parser.add_argument("--workdir", help="the run's folder; running the same command again resumes it")
    parser.add_argument("--random-init", action="store_true", help="start without pretrained weights")
    add_config_options(parser)
    add_cluster_option(parser)


def run(args: argparse.Namespace) -> int:
    changes = {"data": args.data, "workdir": args.workdir, "trunk_weights": "random" if args.random_init else None}
    config = dataclasses.replace(load_config(args.config), **{k: v for k, v in changes.items() if v is not None})
    config = configured(config, args)
    if args.print_config:
        return print_config(config)

    from fdde.devices import join_cluster
    from fdde.training.run import train

    if args.distributed:
        join_cluster()
    train(config)
    return 0
