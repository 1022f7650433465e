"""Video, animation, the camera and the window as upright sRGB frames, and writing every kind of file."""
