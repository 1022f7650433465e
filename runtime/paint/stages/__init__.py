"""Small graphs that suit any model. They keep all per-pixel work on the device that paints."""
