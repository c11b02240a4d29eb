# joblib, with jobs side by side on a CPU and in turn on a GPU. docs/performance.md has the rules.
defaults:
  - joblib
