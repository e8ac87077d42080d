# Your own labels, in any format.
name: custom
root: null  # unused
terms: null  # stored in the model file
train: null  # a file, a folder, or a list of them
test: null
images: null  # the folder of the images, if they are not near the labels
scheme: null  # a file with the points' names and mirror pairs
pixel_size: null  # millimetres to a pixel, where the labels give no scale
y_up: false  # a table's y counts from the bottom
curves: false  # take a TPS file's curves as semilandmarks
skip_uneven: false  # leave out records with another count of points
skip_absent: false  # leave out the specimens whose image is not found
exclude: null  # specimens to leave out: a list of images' file names, or of IDs
test_share: null  # in place of data.test, hold out this share of the photos, such as 0.2
seed: 0  # draws that share; the training's own seed does not
unlabelled: null  # photos or videos for data.teacher to label, or a list of them; then data.train is optional
teacher: null  # mediapipe, an lmk model, or unet or deep, which are first trained on data.train
