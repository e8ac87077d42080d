# A small cascade of non-linear heads, with a judge and a locator.
defaults:
  - /_neural@_here_
  - _self_

name: fast
extent: 1.7
crop: 192
patches: [0.7, 0.42, 0.28, 0.18]
sites: [12, 20, 40, 68]
locals: [32, 24, 20, 20]
widths: [192, 192, 256, 256]
copies: [8000, 8000, 10000, 10000]
