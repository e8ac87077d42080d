# @package _global_
# The protocol of Zhao et al.: nine points. Trains on 300-W's training faces; tests on LFW and BioID.
defaults:
  - 300w@data
  - _self_

data:
  name: face9
metrics:
  remove_offsets: true  # other people labelled the test sets
