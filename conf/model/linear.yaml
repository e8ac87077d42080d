# The best closed-form cascade.
defaults:
  - /_finding@_here_
  - /_centres@_here_
  - _self_

name: linear
descriptor: hog
head: projected
patches: []  # as the data needs
locates: null  # if some image holds several instances
any_pose: null  # if the specimens of whole images are not lined up
dimensions: 48
outlier: 1.5
ridges: [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100]
perturbation: 0.5
folds: 6
initial_shapes:
  per_image: 14
  at_least: 8000
  shift: 0.05
  scale: 0.08
  rotation: 15
  shear: 0.05
  mirror: true
