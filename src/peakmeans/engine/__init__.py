"""Partitions, placement, cache and reduction, on threads or on a cluster. It knows no algorithm."""
