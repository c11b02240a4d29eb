"""`icl-train`: `command` reads the command line, `jobs` runs its jobs, `tracking` tells W&B."""
