"""Analysis of positions and of recorded games."""
