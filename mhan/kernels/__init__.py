"""Loops that Numba compiles, and the ragged arrays that they work on."""
