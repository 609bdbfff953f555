"""Game records and typed positions, and their text formats."""
