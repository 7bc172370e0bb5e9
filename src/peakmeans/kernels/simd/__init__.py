"""A vector type for Numba, and the primitives on it."""
