"""Small videos for tests."""

from fractions import Fraction

import av
import numpy as np


def write_video(path, frames, rate=Fraction(30000, 1001), *, stamps=None, codec="libx264", prepare=None, options=None):
    """`stamps` are the frames' times in frame lengths. `prepare` may change the stream."""
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, rate, {"qp": "4"} if codec == "libx264" else {})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = "yuv444p" if codec == "libx264" else "yuv420p"
        if prepare:
            prepare(stream)
        for stamp, pixels in zip(stamps or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels))
            frame.pts, frame.time_base = stamp, 1 / Fraction(rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def grey_frames(levels, shape=(24, 32)):
    return [np.full((*shape, 3), level, np.uint8) for level in levels]
