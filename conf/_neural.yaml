# What model=fast, model=accurate and model=hybrid share.
borrowed_error: 0.6
folds: 6
dimensions: 56
starts:
  per_image: 4
  at_least: 0
  shift: 0.04
  scale: 0.06
  rotation: 8
  shear: 0.07
  mirror: true
copying:
  framing: {shift: 0.16, scale: 0.36, rotation: 36, shear: 0.0}
  looks: {blur: 1.5, gamma: 0.5, noise: 0.03, occlusion: 0.3}
  turn: 1.0
  wobble: 0.01
  balance: 0.4
descent: {passes: 5, batch: 256, rate: 0.003, decay: 0.1, dropout: 0.1}
judge: {copies: 5000, decoys: 7000, local: 12, width: 96}
locates: true
locator:
  window: 25
  side: 18
  levels: [8, 16, 24, 40, 60, 80, 100, 120]
  features: 2500
  smoothing: 0.002
  recall: 0.985
  samples: 10000
  framing: {shift: 0.04, scale: 0.13, rotation: 20, shear: 0.04}
  looks: {blur: 2.5, gamma: 0.5, noise: 0.03, occlusion: 0.15}
