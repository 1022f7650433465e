"""How models paint, or another tool whose results are in a folder: the look, steadiness, and the papers' measures."""
