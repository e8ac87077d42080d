"""When each frame is shown."""

from collections import deque
from fractions import Fraction
from typing import Any

_USUAL_RATE = Fraction(25)  # what FFmpeg's player assumes


class Clock:
    """It is told of each packet before the decoder is, and is then asked about each frame.

    Attributes:
        rate: the usual frames a second.
        is_guessed: whether the file states neither times nor a rate.
        longest_step: between two frames so far, in seconds.
    """

    def __init__(self, container: Any, stream: Any) -> None:
        import av

        self._stream, self._bare = stream, bool(container.format.flags & av.format.Flags.no_timestamps.value)
        # With no container, only the stream's own headers know the rate. In one, either figure may be too high: AVI's
        # average counts its empty frames, and the guess is the fastest of a rate that varies.
        rates = [stream.codec_context.framerate] if self._bare else [stream.guessed_rate, stream.average_rate]
        stated = min(filter(None, rates), default=None)
        self.rate, self.is_guessed = Fraction(stated or _USUAL_RATE), self._bare and not stated
        self._is_avi = container.format.name == "avi"  # its other stamps are FFmpeg's guesses
        self.longest_step = 1 / self.rate
        self._time: Fraction | None = None
        self._origin = self._last_stamp = Fraction(0)
        self._waiting = deque[tuple[int, int | None]]()  # the stamps and decoding times of the packets in the decoder
        self._stamps_reordered = False

    def note(self, packet: Any) -> None:
        stamp = packet.dts if packet.pts is None or self._is_avi else packet.pts
        if stamp is None or packet.is_discard or self._stamps_reordered:
            return
        if self._waiting and stamp < self._waiting[-1][0]:
            self._stamps_reordered = True
        self._waiting.append((stamp, packet.dts))

    def time_of(self, frame: Any) -> float:
        """Seconds since the first frame. They always rise, even where recordings were joined and the stamps go back."""
        ticks = self._stamp_of(frame)
        stamp = None if ticks is None or self._bare else ticks * self._stream.time_base
        if self._time is None:
            time, self._origin = Fraction(0), stamp or Fraction(0)
        else:
            time = self._time + 1 / self.rate
            if stamp is not None and stamp < self._last_stamp:
                self._origin = stamp - time
            elif stamp is not None and stamp - self._origin > self._time:
                time = stamp - self._origin
            self.longest_step = max(self.longest_step, time - self._time)
        self._time, self._last_stamp = time, self._last_stamp if stamp is None else stamp
        return float(time)

    def seek_target(self, seconds: float) -> int:
        """In the stream's ticks. The packets that the decoder holds are given up."""
        self._waiting.clear()
        return int((self._origin + Fraction(seconds)) / self._stream.time_base)

    def _stamp_of(self, frame: Any) -> int | None:
        """AVI stamps packets in the order of decoding, and so does a file that was copied from one.

        The frames of a codec that reorders them then take those stamps in turn, as a player has them do.
        """
        held = self._stream.codec_context.reorder_depth
        if self._stamps_reordered or (not held and frame.pts is not None):
            while len(self._waiting) > 1:
                self._waiting.popleft()
            return frame.pts
        # A frame comes out `held` packets after its turn, so any earlier ones gave no frame.
        while len(self._waiting) > held + 1 and _is_by(self._waiting[held + 1][1], frame.dts):
            self._waiting.popleft()
        return self._waiting.popleft()[0] if self._waiting else None


def _is_by(one: int | None, other: int | None) -> bool:
    return one is not None and other is not None and one <= other
