# The baseline of Sánchez-Lozano et al.: dense regression after PCA.
defaults:
  - /_paper@_here_
  - _self_

name: sdm
energy: 0.98
