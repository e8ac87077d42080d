# A small cascade of non-linear heads, with a judge and a locator.
defaults:
  - /_neural@_here_
  - _self_

name: fast
extent: 1.7
crop: 192
patches: [0.7, 0.4, 0.24, 0.15]
sites: [10, 18, 32, 48]
locals: [32, 16, 16, 16]
widths: [160, 160, 160, 160]
copies: [40000, 40000, 40000, 40000]
descent: {decay: 0.1, dropout: 0.1, blend: 0.3, noise: 0.25}
