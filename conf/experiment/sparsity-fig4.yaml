# @package _global_
# Sánchez-Lozano et al., Figure 4: both sparse models against SDM with PCA. Each run's pictures are Figure 5's.
defaults:
  - override /data: lfpw

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +experiment/method: greedy,decreasing,sdm
      seed: 0,1,2
