"""Composing configs with Hydra, and checking their values."""
