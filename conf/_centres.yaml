# The locator for animals: a U-Net that marks each one's centre, and tells which way it faces.
centres:
  widths: [16, 32, 48]
  steps: 2500
  batch_size: 16
  lr: 0.05
  weight_decay: 0.1
  augmentation:
    elastic_deformation: 0.01
    contrast: 0.5
    overlaid: 0.4
    clutter: 0.6
    photometric: {blur: 0.8, gamma: 0.5, noise: 0.03, occlusion: 0.1}
