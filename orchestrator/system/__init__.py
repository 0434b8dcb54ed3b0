"""Operating system and hardware access: GPU, memory, disk, locks and processes."""
