"""Hydra glue, the pipeline and W&B: the only part that knows all the others."""
