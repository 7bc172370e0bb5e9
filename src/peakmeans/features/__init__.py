"""What the rows mean: which values are features, how they are measured, and what the first pass finds of them."""
