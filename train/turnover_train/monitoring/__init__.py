"""Metrics, the TensorBoard layout, and measurements of strength."""
