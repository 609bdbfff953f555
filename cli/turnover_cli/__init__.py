"""The `turnover` command."""
