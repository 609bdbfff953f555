"""Networks, their checkpoints, and the agent that plays by one. Every module here loads torch."""
