# The same 14 skills on Pollen Robotics' own tasks, for those who have installed their package
# (github.com/pollen-robotics/microduck_rl). This manifest has not been run here.
discover: false
defaults:
  num_envs: 4096

skills:
  - {name: velocity-flat, task: Mjlab-Velocity-Flat-MicroDuck, iterations: 25000}
  - {name: velocity-rough, task: Mjlab-Velocity-Rough-MicroDuck, iterations: 25000, num_envs: 2048}
  - {name: rollers-flat, task: Mjlab-Velocity-Flat-MicroDuck-Rollers, iterations: 25000}
  - {name: swizzle-flat, task: Mjlab-Velocity-Swizzle-MicroDuck, iterations: 25000}
  - {name: velstand-flat, task: Mjlab-VelStand-Flat-MicroDuck, iterations: 10000}
  - {name: velstand-rough, task: Mjlab-VelStand-Rough-MicroDuck, iterations: 10000, num_envs: 2048}
  - {name: groundpick-flat, task: Mjlab-GroundPick-Flat-MicroDuck, iterations: 10000}
  - {name: groundpick-rough, task: Mjlab-GroundPick-Rough-MicroDuck, iterations: 10000, num_envs: 2048}
  - {name: standup-flat, task: Mjlab-StandUp-Flat-MicroDuck, iterations: 7500}
  - {name: standup-rough, task: Mjlab-StandUp-Rough-MicroDuck, iterations: 7500, num_envs: 2048}
  - {name: sitstand-flat, task: Mjlab-SitStand-Flat-MicroDuck, iterations: 7500}
  - {name: sitstand-rough, task: Mjlab-SitStand-Rough-MicroDuck, iterations: 7500, num_envs: 2048}
  - {name: roulade-flat, task: Mjlab-Roulade-Flat-MicroDuck, iterations: 7500}
  - {name: ballkick-flat, task: Mjlab-BallKick-Flat-MicroDuck, iterations: 5000}
