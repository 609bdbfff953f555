"""One module for each command, named after it, with a typer function called `command`.

`app.py` imports all of these modules at start-up, so they import `turnover_train`, torch, numba,
matplotlib and other slow libraries only inside their functions.
"""
