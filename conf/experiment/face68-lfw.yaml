# @package _global_
# A model like face68 that also learns from LFW. With more photos, it takes more samples and less regularisation.
defaults:
  - face68
  - /_lfw

memory: 9
model:
  samples: [80000, 80000, 76000, 68000, 56000, 46000, 40000]
  sampling_points: [14, 28, 48, 68, 68, 68, 68]
  regularisation: [0.15, 0.45, 0.8]
  initial_shapes: {per_image: 3}
  augmentation: {jitter: {scale: 0.46}, photometric: {occlusion: 0.3}, shut_eyes: 0.18}
  optimizer: {weight_decay: 0.55}
