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
init: null  # a model to fine-tune: a bundled name, a model file or a run's folder
seed: 0
resume: false  # go on from the checkpoints in `output`
memory: 4  # gigabytes that training may use
output: runs/${now:%Y-%m-%d_%H-%M-%S}
