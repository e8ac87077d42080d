# Your own folders of images and .pts files.
name: custom
root: null  # unused
terms: null  # stored in the model file
train: null
test: null
