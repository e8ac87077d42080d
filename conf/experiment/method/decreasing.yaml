# @package _global_
defaults:
  - override /model: sparse
  - override /sparsity: decreasing
