layers: 6
heads: 4
width: 128
expansion: 4
