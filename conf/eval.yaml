defaults:
  - _job
  - _self_
  - data: synthetic
  - override hydra/job_logging: none

checkpoint: null  # a model file, or a run's folder
predictions: null  # in its place, a file of another tool's points
output: runs/eval_${now:%Y-%m-%d_%H-%M-%S}
