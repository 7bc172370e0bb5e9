"""Validity indices: how well a set of centres fits the rows."""
