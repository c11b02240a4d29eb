# For few inputs. Robust fits and powers need more heads and a larger MLP than model=deep has.
layers: 8
heads: 4
width: 64
expansion: 2
