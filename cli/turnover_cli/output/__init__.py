"""Tables, plots, JSON and CSV, messages, progress bars, output paths and exit statuses."""
