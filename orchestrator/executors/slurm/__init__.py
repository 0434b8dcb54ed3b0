"""The Slurm back end. Files on a shared file system replace locks and signals."""
