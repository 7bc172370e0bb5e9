"""Paths, URLs and credentials, for every reader and writer."""
