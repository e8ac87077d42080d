defaults:
  - _job
  - _self_
  - data: synthetic
  - override hydra/job_logging: none

checkpoint: null  # a model file, or a run's folder
predictions: null  # in its place, a file of another tool's points
second_labels: null  # another person's labels of the test images, to set the errors beside their disagreement
output: runs/eval_${now:%Y-%m-%d_%H-%M-%S}
