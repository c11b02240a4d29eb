"""Tables and figures. This part reads the store and nothing else."""
