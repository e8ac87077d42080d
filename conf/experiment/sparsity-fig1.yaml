# @package _global_
# Sánchez-Lozano et al., Figure 1: dense against independent regressors, with almost no ridge and with a tuned one.
defaults:
  - override /data: lfpw
  - override /model: sparse

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      sparsity: dense,independent
      model.ridges: "[0.01],[0.01,0.03,0.1,0.3,1,3,10,30,100]"
      seed: 0,1,2
