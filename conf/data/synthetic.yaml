# Generated cartoon faces with 18 points.
name: synthetic
root: null  # unused
terms: null
train_count: 300
test_count: 100
seed: 0
