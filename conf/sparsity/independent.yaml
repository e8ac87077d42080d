# One regressor for each landmark.
name: independent
theta: 1
