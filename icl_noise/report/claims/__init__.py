"""The paper's claims, each as a stated test on stored results."""
