# Less context at each stage.
name: increasing
theta: [0, 0.25, 0.5, 0.75, 1]
