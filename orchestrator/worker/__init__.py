"""The job process: the only code that imports torch or mjlab."""
