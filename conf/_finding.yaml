# The locator, and the judge that confirms its finds.
locator:
  window: 25
  side: 18
  levels: [8, 16, 24, 40, 60, 80, 100, 120, 140]
  features: 2500
  smoothing: 0.002
  recall: 0.975
  samples: 12000
  framing: {shift: 0.04, scale: 0.13, rotation: 20, shear: 0.04}
  looks: {blur: 2.5, gamma: 0.5, noise: 0.03, occlusion: 0.15}
judge:
  copies: 10000
  decoys: 14000
  local: 12
  width: 96
  copying:
    framing: {shift: 0.13, scale: 0.3, rotation: 36, shear: 0.0}
    looks: {blur: 2.2, gamma: 0.5, noise: 0.04, occlusion: 0.4}
    turn: 1.0
    wobble: 0.01
    balance: 0.4
  descent: {dimensions: 56, passes: 5, batch: 256, rate: 0.003, decay: 0.2, dropout: 0.1, blend: 0, noise: 0.3}
