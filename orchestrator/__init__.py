"""A queue that trains mjlab skills one after another and recovers from their failures."""
