layers: 6
heads: 4
width: 128
