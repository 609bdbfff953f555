"""Exact answers for games that are small enough to walk every history."""
