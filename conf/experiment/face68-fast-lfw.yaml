# @package _global_
# Rebuilds the bundled model face68-fast.
defaults:
  - face68-fast
  - /_lfw
