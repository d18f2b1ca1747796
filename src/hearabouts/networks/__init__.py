"""The networks, a file for each, and their pretrained weights. `registry` lists them. Needs torch."""
