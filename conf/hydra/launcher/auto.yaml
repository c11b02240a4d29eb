# joblib, with jobs side by side on a CPU and in turn on a GPU. docs/clusters.md has the rules.
defaults:
  - joblib
