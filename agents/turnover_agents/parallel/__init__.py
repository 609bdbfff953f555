"""Runs work in other processes: on this machine's cores, or as a Slurm job array."""
