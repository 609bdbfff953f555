"""Players that search over the cards they cannot see. Importing its modules loads numba."""
