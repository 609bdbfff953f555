"""The agent interface and its validation, agent names and records, and safe file writing."""
