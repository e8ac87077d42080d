# One regressor over all landmarks: SDM without PCA.
name: dense
theta: 0
