# Three of mjlab's own tasks. Copy this file into a workspace, or run it where it is:
#   queue run examples/mjlab.yaml --profile smoke
discover: false
skills:
  - name: cartpole
    task: Mjlab-Cartpole-Balance
    num_envs: 1024
  - name: go1-flat
    task: Mjlab-Velocity-Flat-Unitree-Go1
  - name: g1-flat
    task: Mjlab-Velocity-Flat-Unitree-G1

profiles:
  smoke:
    num_envs: 16
    iterations: 3
    logger: tensorboard
    eval: {episodes: 4, frames: 10, size: 160x120}
