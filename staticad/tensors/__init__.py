"""Paddle's tensor functions that are no ops, written with the ops and the mirrors of NumPy's functions.

`frontend/tensor_names.py` lists them, and gives them to `staticad` and to Variables.
"""
