"""Tables, plots, spreadsheets, messages, output paths and exit statuses."""
