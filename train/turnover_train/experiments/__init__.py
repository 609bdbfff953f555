"""Work that uses whole runs: sweeps, comparisons and exploiters."""
