"""The state of games, and its dealing, playing and observing in numpy, numba, torch and JAX."""
