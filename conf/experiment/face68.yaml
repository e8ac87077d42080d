# @package _global_
# Rebuilds the bundled model face68.
defaults:
  - override /data: 300w
  - override /model: accurate

model:
  folds: 16
