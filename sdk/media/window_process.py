"""The program behind `PreviewWindow`. It reads a line of JSON a frame, and answers "shown STAMP" and "key CODE"."""

import ctypes
import json
import queue
import sys
import threading
from contextlib import suppress
from typing import Any

import cv2
import numpy as np

_ESCAPE = 27
_LARGEST_START = (1600, 900)


def main(title: str) -> None:
    cv2.setNumThreads(1)
    _use_system_xlib_bridge()
    cv2.namedWindow(title, cv2.WINDOW_NORMAL | cv2.WINDOW_KEEPRATIO | cv2.WINDOW_GUI_NORMAL)
    print("ready", flush=True)
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_read_lines, args=(lines,), daemon=True).start()
    path, pixels, was_visible = None, np.empty(0, np.uint8), False
    while True:
        try:
            line = lines.get(timeout=0.01)  # OpenCV keeps only the last key, so look often
        except queue.Empty:
            _report_key()
        else:
            if not line:
                return
            frame: dict[str, Any] = json.loads(line)
            if frame["path"] != path:
                path, (height, width, _) = frame["path"], frame["shape"]
                pixels = np.memmap(path, np.uint8, "r+", shape=(height, width, 3))
                scale = min(1, _LARGEST_START[0] / width, _LARGEST_START[1] / height)
                cv2.resizeWindow(title, round(width * scale), round(height * scale))
            _draw_text(pixels, frame["top"], frame["bottom"])
            cv2.imshow(title, pixels)
            _report_key()  # also what makes the toolkit draw
            print("shown", frame["stamp"], flush=True)
        visible = _is_visible(title)
        if was_visible and not visible:
            print("key", _ESCAPE, flush=True)
            return
        was_visible = visible


def _use_system_xlib_bridge() -> None:
    """Call before Qt starts. OpenCV's wheel bundles a libX11-xcb that does not match the system's libX11.

    With that one, Xlib goes on taking events that are meant for Qt, and a window that misses its first stays black.
    """
    with suppress(OSError):  # a system without X
        ctypes.CDLL("libX11-xcb.so.1", ctypes.RTLD_GLOBAL)


def _read_lines(lines: queue.SimpleQueue[str]) -> None:
    for line in sys.stdin:
        lines.put(line)
    lines.put("")


def _report_key() -> None:
    if (key := cv2.pollKey()) > 0:  # on Windows, waitKey(1) sleeps for a tick of 15 ms
        print("key", key, flush=True)


def _is_visible(title: str) -> bool:
    try:
        return cv2.getWindowProperty(title, cv2.WND_PROP_VISIBLE) >= 1
    except cv2.error:  # some toolkits forget a closed window at once
        return False


def _draw_text(bgr: np.ndarray, top: list[str], bottom: list[str]) -> None:
    height, width = bgr.shape[:2]
    scale = max(0.33, width / 2300)
    step = round(42 * scale)
    rows = [*range(len(top)), *range(-len(bottom), 0)]
    for row, text in zip(rows, top + bottom, strict=True):
        y = row * step % height
        (text_width, _), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
        bgr[y : y + step, : text_width + step] >>= 2
        origin = (step // 2, y + round(step * 0.72))
        cv2.putText(bgr, text, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, (255, 255, 255), 1, cv2.LINE_AA)


if __name__ == "__main__":
    main(sys.argv[1])
