"""Predicting for many files: folders of photos, and videos."""
