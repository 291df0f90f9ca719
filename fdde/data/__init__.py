"""RGB-D data: sources, splits, augmentation and the input pipeline."""
