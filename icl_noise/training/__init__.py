"""The training loop and what it needs. `runtime` alone can be imported without torch."""
