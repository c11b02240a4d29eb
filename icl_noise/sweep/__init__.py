"""Check a command's jobs, launch them, run each one, and report their results."""
