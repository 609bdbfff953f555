"""Ranks, devices, threads and timing."""
