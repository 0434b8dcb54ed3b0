"""The HTML report of a queue, and the animated GIF grid of its skills."""
