"""The record of a run, and its views. Views read a trace and nothing else."""
