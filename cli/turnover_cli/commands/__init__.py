"""One module for each command. Each imports its slow libraries only when it runs."""
