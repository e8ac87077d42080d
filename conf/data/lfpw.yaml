# The protocol of Sánchez-Lozano et al.: 66 points. Trains on LFPW; tests on LFPW, Helen, AFW and iBUG.
defaults:
  - 300w
  - _self_

name: lfpw
