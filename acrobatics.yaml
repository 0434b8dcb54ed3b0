# Three tasks on robots that mjlab ships. Both motions are synthetic: see motions/make_motions.py.
discover: false

skills:
  - {name: go1-leap, task: Go1-Leap, iterations: 3000, eval: {episodes: 2000}}
  - {name: g1-getup, task: G1-GetUp, iterations: 2500, num_envs: 2048}
  - name: g1-squat
    task: G1-Imitation
    motion: {file: motions/squat_and_stretch.csv, fps: 30}
    iterations: 2000
    set:  # mjlab's stock thresholds suffice for a slow motion.
      env.terminations.anchor_pos.params.threshold: 0.25
      env.terminations.ee_body_pos.params.threshold: 0.25
  - name: g1-cartwheel
    task: G1-Imitation
    motion: {file: motions/cartwheel.csv, fps: 30}
    iterations: 20000

profiles:
  # Tests the pipeline in minutes. The exported policies are untrained.
  smoke:
    num_envs: 16
    iterations: 3
    eval: {episodes: 4, frames: 12, size: 160x120}

  # Selected automatically on a machine without a GPU. It changes no reward.
  cpu:
    num_envs: 256
    iterations: 2500
    early_stop: {every: 100}
    set:
      agent.actor.hidden_dims: [128, 128]
      agent.critic.hidden_dims: [128, 128]
      agent.actor.activation: swish  # ELU is slow on a CPU.
      agent.critic.activation: swish
      agent.actor.obs_normalization: true
      agent.critic.obs_normalization: true
      agent.algorithm.schedule: fixed
      agent.algorithm.learning_rate: 7e-4
      agent.algorithm.num_learning_epochs: 4
      agent.algorithm.entropy_coef: 0.002
      agent.save_interval: 50
    skills:
      g1-getup:
        set: {env.episode_length_s: 5}
      g1-squat:
        set: &imitation
          env.actions.joint_pos.relative_to_motion: true
          env.commands.motion.sampling_mode: uniform
          agent.actor.distribution_cfg.init_std: 0.4
          agent.algorithm.learning_rate: 1e-3
          agent.algorithm.gamma: 0.98
      g1-cartwheel:
        set: *imitation
