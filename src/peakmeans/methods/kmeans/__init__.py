"""K-means, and the search on the sample from which every method starts by default."""
