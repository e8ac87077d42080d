# @package _global_
# More faces: LFW's photos, as face68 labels them.
data:
  unlabelled: ${data.root}/lfw
  teacher: face68
  terms: >-
    Trained on 300-W, labelled by iBUG (Sagonas et al. 2013), and on photos of LFW (Huang et al. 2007).
    For research only, as that data is.
