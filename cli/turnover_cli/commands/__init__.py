"""One module for each command, named after it, with a typer function called `command`.

`app.py` imports them all at start-up. So each imports `turnover_train`, torch, numba,
matplotlib and other slow libraries only inside its functions.
"""
