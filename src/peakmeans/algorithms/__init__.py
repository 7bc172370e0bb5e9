"""K-means and fuzzy c-means, as plans over one iteration loop."""
