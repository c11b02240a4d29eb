"""What a job is, and running, pricing and closing jobs."""
