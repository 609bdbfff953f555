"""Exact answers for games that are small enough to list every history."""
