"""Painting a frame: the recipe, its stages, and running it whole or in tiles."""
