# The 14 MicroDuck skills. Their PPO settings are in tasks/microduck/config/agent.py.
defaults:
  num_envs: 4096

# Rough ground has many more contacts, and takes half as many envs to fit in GPU memory.
skills:
  - {name: velocity-flat, task: Duck-Velocity-Flat, iterations: 25000}
  - {name: velocity-rough, task: Duck-Velocity-Rough, iterations: 25000, num_envs: 2048}
  - {name: rollers-flat, task: Duck-Rollers-Flat, iterations: 25000}
  - {name: swizzle-flat, task: Duck-Swizzle-Flat, iterations: 25000}
  - {name: velstand-flat, task: Duck-VelStand-Flat, iterations: 10000}
  - {name: velstand-rough, task: Duck-VelStand-Rough, iterations: 10000, num_envs: 2048}
  - {name: groundpick-flat, task: Duck-GroundPick-Flat, iterations: 10000}
  - {name: groundpick-rough, task: Duck-GroundPick-Rough, iterations: 10000, num_envs: 2048}
  - {name: standup-flat, task: Duck-StandUp-Flat, iterations: 7500}
  - {name: standup-rough, task: Duck-StandUp-Rough, iterations: 7500, num_envs: 2048}
  - {name: sitstand-flat, task: Duck-SitStand-Flat, iterations: 7500, eval: {frames: 600}}
  - {name: sitstand-rough, task: Duck-SitStand-Rough, iterations: 7500, num_envs: 2048,
     eval: {frames: 600}}
  - {name: roulade-flat, task: Duck-Roulade-Flat, iterations: 7500}
  - {name: ballkick-flat, task: Duck-BallKick-Flat, iterations: 5000}

profiles:
  # Proves the plumbing in minutes. The policies that it exports have learned nothing.
  smoke:
    num_envs: 16
    iterations: 3
    eval: {episodes: 4, frames: 12, size: 160x120}

  # Selected by default on a machine with no GPU. It changes no reward.
  cpu:
    num_envs: 256
    early_stop: {every: 200}
    set:
      <<: &ppo
        agent.actor.distribution_cfg.init_std: 0.6
        agent.algorithm.schedule: fixed
        agent.algorithm.num_learning_epochs: 4
        agent.algorithm.gamma: 0.99
        agent.algorithm.entropy_coef: 0.003
        agent.anneal_to: 0.15
        agent.mirror: true
        agent.save_interval: 100
      agent.actor.hidden_dims: [192, 128]
      agent.critic.hidden_dims: [192, 128]
      agent.actor.activation: swish  # ELU is slow on a CPU.
      agent.critic.activation: swish
    skills: &skills
      velocity-flat:
        iterations: 4000
        set:
          agent.actor.distribution_cfg.init_std: 0.8
          agent.algorithm.gamma: 0.98
          agent.algorithm.entropy_coef: 0.002
          env.episode_length_s: 10
          env.curriculum_scale: 0.4
      standup-flat:
        iterations: 1600
        set:
          agent.actor.distribution_cfg.init_std: 0.8
          env.episode_length_s: 4
          env.curriculum_scale: 0.15
      sitstand-flat:
        iterations: 2000
        set:
          agent.algorithm.entropy_coef: 0.001
          agent.mirror_loss: 1
          env.episode_length_s: 7
          env.curriculum_scale: 0.2
      groundpick-flat:
        iterations: 1400
        set:
          agent.algorithm.gamma: 0.98
          agent.algorithm.entropy_coef: 0.005
          env.episode_length_s: 8
          env.curriculum_scale: 0.2
      ballkick-flat:
        iterations: 2000
        set:
          agent.mirror: false
          env.episode_length_s: 3  # With 1.6, the kick is never discovered.
          env.curriculum_scale: 0.15
      velstand-flat:
        init_from: standup-flat  # A walker does not discover getting up within this budget.
        iterations: 5000
        set:
          # A warm start gets half of this. With less, the robot never takes a first step.
          agent.actor.distribution_cfg.init_std: 1.4
          agent.algorithm.entropy_coef: 0.002
          env.episode_length_s: 10
          env.curriculum_scale: 0.3
          env.stages.fall_degrees: [[0, 180]]
          env.starts: &often_lying {home: [[0, 0.6]], face_down: [[0, 0.15]], face_up: [[0, 0.15]]}
      roulade-flat:
        iterations: 1600
        set:
          agent.actor.distribution_cfg.init_std: 0.8
          agent.algorithm.entropy_coef: 0.005
          env.episode_length_s: 4
          env.curriculum_scale: 0.1
      swizzle-flat:
        iterations: 1800
        set: {env.episode_length_s: 10, env.curriculum_scale: 0.15}
      rollers-flat:
        init_from: velocity-flat  # A policy that swizzles never lifts a skate.
        iterations: 2200
        set:
          agent.actor.distribution_cfg.init_std: 0.9
          agent.mirror_loss: 2  # A slightly asymmetric network skates in a curve.
          env.episode_length_s: 10
          env.curriculum_scale: 0.15

      # Rough terrain fine-tunes the flat policy, in the last stage and at a lower rate.
      velocity-rough: &fine_tuning
        init_from: velocity-flat
        iterations: 800
        early_stop: {every: 100}
        set: &fine_tuning_set
          agent.algorithm.learning_rate: 5e-4
          agent.actor.distribution_cfg.init_std: 0.3
          env.episode_length_s: 8
          env.curriculum_scale: 0
      sitstand-rough: {<<: *fine_tuning, init_from: sitstand-flat}
      groundpick-rough: {<<: *fine_tuning, init_from: groundpick-flat}
      standup-rough:
        <<: *fine_tuning
        init_from: standup-flat
        set: {<<: *fine_tuning_set, env.episode_length_s: 4}
      velstand-rough:
        <<: *fine_tuning
        init_from: velstand-flat
        set:
          <<: *fine_tuning_set
          agent.algorithm.learning_rate: 3e-4
          env.starts: *often_lying

  # The same schedule on a GPU, with the full networks and env counts.
  fast:
    early_stop: {every: 200}
    set: *ppo
    skills: *skills
