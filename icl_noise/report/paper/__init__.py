"""The paper's figures, its table, and the page that holds them with the verdicts."""
