"""From a command line to checked jobs, through Hydra."""
