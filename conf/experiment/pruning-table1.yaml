# @package _global_
# Zhao et al., Table 1, with Figure 3 in TensorBoard and Figure 5 among the pictures.
defaults:
  - override /data: face9
  - override /model: pruning
