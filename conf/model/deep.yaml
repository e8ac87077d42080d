# Heat maps from a pretrained backbone, the tree DP over their peaks, and a closed-form cascade.
name: deep
any_pose: null  # if the specimens are not lined up
heatmap:
  backbone: timm/resnet18.a1_in1k
  transformer: facebook/dinov2-small
  resolution: 288
  views: 400
  views_per_image: 50
  samples: 800
  jitter: {shift: 0.05, scale: 0.1, rotation: 12, shear: 0.04}
  elastic_deformation: 0.014
  gamma: 0.4
  width: 256
  steps: 6000
  batch_size: 512
  lr: 0.004
  weight_decay: 0.05
  dropout: 0.1
  noise: 0.5
  visibility_threshold: 0.25
  finetuning_steps: null  # of the backbone too: 1500 with CUDA, and otherwise 0
# The cascade's keys are those of model=linear.
descriptor: hog
head: projected
patches: []
dimensions: 48
outlier: 1.5
ridges: [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100]
perturbation: 0.5
folds: 6
initial_shapes: {per_image: 14, at_least: 8000, shift: 0.05, scale: 0.08, rotation: 15, shear: 0.05, mirror: true}
