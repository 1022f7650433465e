"""Still pictures as upright sRGB arrays: what painting, styles and training all need."""
