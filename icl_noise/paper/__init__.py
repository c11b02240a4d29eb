"""The claims and Table 1 of Cheng et al. (arXiv 2404.18191). Only the command line imports this."""
