# A small U-Net's heat maps, and the tree DP over their peaks. A second U-Net finds the animals, if they need finding.
defaults:
  - /_centres@_here_
  - _self_

name: unet
whole_image: null  # if each image holds one specimen, which fills much of it
resolution: 288
widths: [32, 48, 64, 96, 96]  # a small picture uses only the first of these levels
steps: 8000
batch_size: 4
lr: 0.05
weight_decay: 0.1
jitter: {shift: 0.12, scale: 0.25, rotation: 20, shear: 0.08}
augmentation:
  elastic_deformation: 0.02
  contrast: 0.3
  overlaid: 0.25
  clutter: 0.4
  photometric: {blur: 1.0, gamma: 0.4, noise: 0.03, occlusion: 0.2}
splicing: 0.5
bending: 1
mirror: true
folds: 6
