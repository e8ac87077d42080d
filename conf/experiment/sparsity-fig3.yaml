# @package _global_
# Sánchez-Lozano et al., Figure 3: five schedules of θ. Each run's TensorBoard events hold Figure 2.
defaults:
  - override /data: lfpw
  - override /model: sparse

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      sparsity: decreasing,increasing,dense,constant,independent
      seed: 0,1,2
