# @package _global_
# A model like face68-fast that also learns from LFW.
defaults:
  - face68-fast
  - /_lfw
