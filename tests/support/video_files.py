"""Videos for tests."""

import av
import numpy as np

_LAYOUTS = {"png": "rgb24", "mjpeg": "yuvj420p"}


def write_video(path, frames, codec, prepare=None, sound=0):
    """At 25 frames a second, with ``sound`` seconds of silence. An MP4's index comes first, so it survives a cut."""
    options = {"movflags": "faststart"} if str(path).endswith(("mp4", "mov")) else {}
    with av.open(str(path), "w", container_options=options) as container:
        height, width, _ = frames[0].shape
        stream = container.add_stream(codec, 25, width=width, height=height, pix_fmt=_LAYOUTS.get(codec, "yuv420p"))
        audio = container.add_stream("aac", 22050, layout="mono") if sound else None
        if prepare:
            prepare(stream)
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels))))
        container.mux(stream.encode(None))
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 22050 * sound), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 22050, 0
            container.mux(audio.encode(silence) + audio.encode(None))


def encode(path, frames, codec, rate=25, layout="yuv420p", times=None, **options):
    """With the encoder's own ``options``. ``times`` count in frames."""
    with av.open(str(path), "w") as container:
        height, width, _ = frames[0].shape
        stream = container.add_stream(codec, rate, options, width=width, height=height, pix_fmt=layout)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(
                np.ascontiguousarray(pixels), "rgba" if pixels.shape[2] == 4 else "rgb24"
            )
            frame.pts = number if times is None else times[number]
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def remux(source, target, shift=0):
    """Without decoding. Frames that are shifted to before time 0 stay in an MP4, and are not shown."""
    with av.open(str(source)) as given, av.open(str(target), "w") as container:
        stream = container.add_stream_from_template(given.streams.video[0])
        for packet in given.demux(video=0):
            if packet.size:
                ticks = round(shift / packet.time_base)
                packet.stream, packet.pts, packet.dts = stream, packet.pts + ticks, packet.dts + ticks
                container.mux(packet)


def interlace(path, fields, codec, first):
    """Each two of the pictures make a frame. ``first`` is ``tff`` or ``bff``."""
    height, width, _ = fields[0].shape
    graph = av.filter.Graph()
    source = graph.add("buffer", f"video_size={width}x{height}:pix_fmt=rgb24:time_base=1/25")
    graph.link_nodes(source, graph.add("setfield", first), graph.add("buffersink")).configure()
    in_first = (np.arange(height) % 2 == (first == "bff"))[:, None, None]
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, {"flags": "+ildct+ilme"}, width=width, height=height, bit_rate=10**7)
        stream.codec_context.field_order = {"tff": 4, "bff": 5}[first]
        for number, pair in enumerate(zip(fields[::2], fields[1::2], strict=True)):
            frame = av.VideoFrame.from_ndarray(np.where(in_first, *pair))
            frame.pts = number
            graph.push(frame)
            container.mux(stream.encode(graph.pull()))
        container.mux(stream.encode(None))
