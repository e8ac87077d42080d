"""What people look at: TensorBoard, tables, curves, overlays and progress bars."""
