"""Mergeable summaries of rows, each with a size that does not grow with their number."""
