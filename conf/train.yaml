defaults:
  - _job
  - _self_
  - data: synthetic
  - sparsity: null
  - pruning: null
  - model: linear
  - override hydra/job_logging: none

sparsity: null
pruning: null
seed: 0
output: runs/${now:%Y-%m-%d_%H-%M-%S}
