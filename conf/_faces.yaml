# @package _global_
# What the experiments on faces share.
model:
  folds: 16
  perturbation: 0.3
  initial_shapes: {per_image: 4}
  augmentation:
    photometric: {occlusion: 0.22, face_coverings: 0.18, shadows: 0.1, downscale: 0.04}
    truncation: 0.03
    shut_eyes: 0.12
  optimizer: {batch_size: 512, lr: 0.01}
  locator:
    network: {photometric: {face_coverings: 0.35}}
  confidence:
    samples: 14000
    negatives: 18000
    augmentation:
      photometric: {occlusion: 0.2, noise: 0.05, face_coverings: 0.25, shadows: 0.1, downscale: 0.03}
      truncation: 0.08
      shut_eyes: 0.05
