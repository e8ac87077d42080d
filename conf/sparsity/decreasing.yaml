# More context at each stage: the paper's heuristic.
name: decreasing
theta: [1, 0.75, 0.5, 0.25, 0]
