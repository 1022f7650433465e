"""What `studio` computes, in PyTorch. `export.studio` traces it, and `sdk.studio` runs it."""
