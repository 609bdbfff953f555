"""What all other layers share: the agent interface, agents' names and records, and stored files."""
