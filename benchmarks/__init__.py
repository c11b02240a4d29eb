"""`make bench`: the tool against the plain way, side by side.

docs/performance.md has the method.
"""
