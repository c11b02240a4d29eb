"""From a predictor and test prompts to errors and their statistics."""
