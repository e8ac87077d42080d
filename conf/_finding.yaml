# The locator, and the confidence head that confirms its detections.
locator:
  network:
    proposal: [16, 16, 48, 64]
    refinement: [16, 32, 48, 64, 96]
    samples: 300000
    samples_per_instance: 500
    lr: 0.035
    roll: 62
    noise: 0.7
    photometric: {blur: 1.6, gamma: 0.6, noise: 0.02, occlusion: 0.25, shadows: 0.15, face_coverings: 0.0, downscale: 0.0}
    thresholds: [0.42, 0.1, 0.2]
confidence:
  samples: 10000
  negatives: 14000
  local_width: 12
  width: 96
  augmentation:
    jitter: {shift: 0.13, scale: 0.3, rotation: 36, shear: 0.0}
    photometric: {blur: 2.2, gamma: 0.5, noise: 0.04, occlusion: 0.4, shadows: 0.0, face_coverings: 0.0, downscale: 0.0}
    pose_deformation: 1.0
    elastic_deformation: 0.01
    pose_balance: 0.4
    truncation: 0.0
    shut_eyes: 0.0
  optimizer: {dimensions: 56, epochs: 5, batch_size: 256, lr: 0.003, weight_decay: 0.2, dropout: 0.1, mixup: 0, noise: 0.3}
