"""The training step, its loop, checkpoints and devices."""
