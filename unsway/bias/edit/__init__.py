"""Taking pressure out, and nothing else."""
