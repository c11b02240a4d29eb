# joblib, with jobs side by side on the cores and the GPUs. docs/performance.md has the rules.
defaults:
  - joblib
