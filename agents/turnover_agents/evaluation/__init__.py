"""Games between agents on paired deals, and their statistics."""
