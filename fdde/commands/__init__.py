"""One module for each `fdde` command, with `add_arguments(parser)` and `run(args)`."""
