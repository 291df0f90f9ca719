"""Depth in metres from one photo."""
