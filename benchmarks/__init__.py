"""Speed measurements beside peer libraries. docs/speed.md gives the method and the results."""
