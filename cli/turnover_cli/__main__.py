"""`python -m turnover_cli`, the form that torchrun launches."""

from turnover_cli.main import main

main()
