"""The default fit with hundreds of clusters or more: shortlists of centres, and Hartigan's rule."""
