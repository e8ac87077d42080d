"""``model=unet`` without PyTorch: ONNX Runtime runs the graphs that its model file holds."""
