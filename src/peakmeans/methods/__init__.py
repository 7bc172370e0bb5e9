"""The clustering methods: a folder for each, on the interfaces in `model.py`, `method.py` and `loop.py`."""
