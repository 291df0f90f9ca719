"""Metrics and the protocols that score a model on a data set."""
