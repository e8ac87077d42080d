# What model=fast, model=accurate and model=hybrid share.
defaults:
  - /_finding@_here_
  - _self_

descriptor: hog
locates: true
restarts: 2
borrowed_error: 0.4
folds: 6
starts:
  per_image: 2
  at_least: 0
  shift: 0.04
  scale: 0.06
  rotation: 8
  shear: 0.07
  mirror: true
copying:
  framing: {shift: 0.16, scale: 0.36, rotation: 36, shear: 0.0}
  looks: {blur: 1.2, gamma: 0.5, noise: 0.03, occlusion: 0.25}
  turn: 0.8
  wobble: 0.004
  balance: 0.4
descent: {dimensions: 56, passes: 10, batch: 256, rate: 0.003, decay: 0.2, dropout: 0.2, blend: 0.5, noise: 0.4}
