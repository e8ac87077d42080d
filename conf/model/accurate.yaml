# A large cascade of non-linear heads, with a judge and a locator.
defaults:
  - /_neural@_here_
  - _self_

name: accurate
extent: 1.7
crop: 256
patches: [0.7, 0.45, 0.32, 0.22, 0.15]
sites: [16, 34, 68, 68, 68]
locals: [32, 32, 32, 32, 32]
widths: [256, 384, 384, 384, 384]
copies: [16000, 16000, 20000, 20000, 20000]
