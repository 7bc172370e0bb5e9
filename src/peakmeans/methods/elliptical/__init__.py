"""Methods in which each cluster has a covariance: Gaussian mixtures and Gustafson-Kessel."""
