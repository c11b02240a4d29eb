layers: 12
heads: 8
width: 256
expansion: 4
