# model=fast, started from where pruning finds a few of the landmarks.
defaults:
  - fast
  - /_pruning@pruner
  - _self_
  - override /pruning@_global_.pruning: s1_s2_s3

name: hybrid
anchors: 8
