# @package _global_
# Rebuilds the bundled model face68-fast.
defaults:
  - override /data: 300w
  - override /model: fast

model:
  folds: 16
