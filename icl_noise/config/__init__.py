"""Hydra's composition in, checked values out. Nothing below this package knows of Hydra."""
