# The same threshold at every stage.
name: constant
theta: 0.75
