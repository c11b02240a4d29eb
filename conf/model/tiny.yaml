layers: 3
heads: 2
width: 64
expansion: 4
