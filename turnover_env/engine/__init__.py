"""The state of games, and the functions that deal, play and observe: in numpy, numba and torch."""
