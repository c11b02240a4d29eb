"""The training loop and its parts. Only `runtime` and `targets` import without torch."""
