"""The programs: icl-train, icl-figures, icl-runs and icl-dashboard."""
