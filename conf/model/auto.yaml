# Whichever model cross-validates best.
name: auto
candidates: []  # as the data suggests
minutes: 10
folds: 6
