"""The agent contract and its checks, agents' names, and safe file writing."""
