# A large cascade of non-linear heads, with a judge and a locator.
defaults:
  - /_neural@_here_
  - _self_

name: accurate
extent: 1.7
crop: 288
patches: [0.7, 0.45, 0.3, 0.21, 0.15, 0.11, 0.085]
sites: [16, 28, 48, 68, 68, 68, 68]
locals: [32, 32, 32, 24, 24, 16, 16]
widths: [256, 320, 320, 320, 256, 256, 256]
copies: [50000, 50000, 50000, 50000, 50000, 40000, 40000]
