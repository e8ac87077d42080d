defaults:
  - _job
  - _self_
  - data: synthetic
  - sparsity: null
  - pruning: null
  - model: linear
  - experiment: null
  - override hydra/job_logging: none

sparsity: null
pruning: null
seed: 0
output: runs/${now:%Y-%m-%d_%H-%M-%S}
