"""Players that search over the cards that they cannot see. Importing its modules loads numba.

The modules share these terms:

- `rows` (N, D) are observations, and the observer is the player whose observation a row is.
- A world is a complete deal that fits an observation, with the observer in seat 0. Its root is the
  index of that observation.
- A set of cards is an integer with one bit for each member, as in `turnover_env.rules`.
- A distribution of final margins has 29 entries, for the margins from -14 to 14.
"""
