"""The `turnover` command."""


def __getattr__(name: str) -> str:
    # `__version__` is read on first use, so that `--help` does not wait for numpy.
    if name != "__version__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from turnover_env import __version__

    return __version__
