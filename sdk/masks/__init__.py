"""Masks that differ from frame to frame: the people in a picture, and a mask that is a clip."""
