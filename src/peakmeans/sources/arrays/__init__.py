"""Plain arrays, and the decoding of any stored array into rows."""
