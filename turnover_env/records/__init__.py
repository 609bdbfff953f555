"""Game records, and their text format."""
