"""Back ends that run jobs which outlive the scheduler, locally or through Slurm."""
