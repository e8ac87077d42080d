# @package _global_
# A model like the bundled face68-fast, from labelled faces alone.
defaults:
  - /_faces
  - override /data: 300w
  - override /model: fast

model:
  samples: [30000, 34000, 34000, 38000]
  regularisation: [0.15, 0.45, 0.8]
  augmentation: {pose_deformation: 0.9, shape_deformation: 0.3, pose_balance: 0.6}
  optimizer: {epochs: 10, weight_decay: 0.6, cutmix: 0.7}
  locator: {network: {samples: 900000, lr: 0.028}}
