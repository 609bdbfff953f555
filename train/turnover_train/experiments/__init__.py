"""Work that uses whole runs: comparisons and exploiters."""
