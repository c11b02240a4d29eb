"""The results folder: specs, ids, locks, atomic files and `load_results`. No torch, no W&B."""
