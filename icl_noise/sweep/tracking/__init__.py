"""Weights & Biases: a mirror of the store that nothing reads back."""
