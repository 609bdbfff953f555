"""Judgements of recorded play."""
