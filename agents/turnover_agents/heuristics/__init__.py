"""Agents that play by fixed rules."""
