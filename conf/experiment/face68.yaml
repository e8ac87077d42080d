# @package _global_
# A model like the bundled face68, from labelled faces alone.
defaults:
  - /_faces
  - override /data: 300w
  - override /model: accurate

model:
  widths: [320, 320, 256, 256, 192, 192, 192]
  samples: [40000, 44000, 40000, 36000, 30000, 24000, 20000]
  regularisation: [0.2, 0.55]
  augmentation: {pose_deformation: 1.0, shape_deformation: 0.4}
  optimizer: {epochs: 11, weight_decay: 0.7, dropout: 0.15, cutmix: 0.8, noise: 0.3}
  locator: {network: {samples: 900000, lr: 0.028}}
