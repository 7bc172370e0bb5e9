"""Possibilistic fuzzy c-means."""
