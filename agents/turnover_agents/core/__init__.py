"""The agent interface and its validation, agent names, and safe file writing."""
