"""Recording episodes, and rendering them as GIFs in a separate process."""
