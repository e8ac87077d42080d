# Cascaded shape space pruning (Zhao et al.).
defaults:
  - /_pruning@_here_
  - _self_
  - override /pruning@_global_.pruning: s1_s2_s3

name: pruning
folds: 8
