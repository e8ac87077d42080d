"""Video files, a frame at a time. PyAV is slow to import and photos do not need it, so it is imported on first use."""

from lmk.io.video.frame import Frame
from lmk.io.video.reading import SUFFIXES, count_frames, is_video, read_frames
from lmk.io.video.writing import Overlay, frame_writer

__all__ = ["SUFFIXES", "Frame", "Overlay", "count_frames", "frame_writer", "is_video", "read_frames"]
