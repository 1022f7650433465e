"""Runs an engine: the engine file, back ends, styles and reading pictures. Imports no other Impasto package."""
