"""Benchmarks of the Python API on arrays. Each returns its figures; times are in milliseconds."""

import itertools
import time
from argparse import Namespace
from collections.abc import Callable, Mapping
from typing import Any
from unittest import mock

import numpy as np
import onnxruntime as ort

import sdk
from benchmarks.timing import median_seconds, peak_megabytes, photo

Figures = dict[str, float]
HD = (1280, 720)


def milliseconds(calls: Mapping[str, Callable[[], object]], rounds: int) -> Figures:
    return {f"{name}_ms": 1000 * seconds for name, seconds in median_seconds(calls, rounds).items()}


def stylizer(options: Namespace, engine: str | None = None, **settings: Any) -> sdk.Stylizer:
    return sdk.Stylizer(engine, device="cpu", threads=options.threads, **{"style": "starry-night"} | settings)


def peer_input(frame: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(frame.transpose(2, 0, 1)[None, ::-1], np.float32) / 255


def peer_call(options: Namespace, frame: np.ndarray) -> Callable[[], object]:
    """A model that takes float RGB planes, with its style inside. Converting the frame is not counted against it."""
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = options.threads
    settings.add_session_config_entry("session.force_spinning_stop", "1")  # or it would slow the call after it
    session = ort.InferenceSession(options.peer, settings, providers=["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: peer_input(frame)}
    return lambda: session.run(None, feed)


def panning(stream: sdk.Stream, width: int, height: int) -> Callable[[], object]:
    scene = photo("coffee", width + 4, height)
    frames = itertools.cycle([scene[:, shift : shift + width].copy() for shift in (0, 2, 4, 2)])
    stream.run(next(frames))  # with the timer's own warm-up, these are the two frames that bind every step
    return lambda: stream.run(next(frames))


def frames(options: Namespace, width: int, height: int, stroke: Any) -> Figures:
    """`run` and a stream, and at the native stroke the peer as well."""
    painter, frame, pixels = stylizer(options, stroke=stroke), photo("coffee", width, height), width * height
    painter.run(frame)
    peak = peak_megabytes()
    calls = {"run": lambda: painter.run(frame), "stream": panning(painter.stream(), width, height)}
    if options.peer and stroke == "native" and pixels <= 3840 * 2160:
        calls["peer"] = peer_call(options, frame)
    figures = milliseconds(calls, rounds=max(1, min(15, int(1.2e7 / pixels) + 1)))
    figures["stream_over_run"] = figures["stream_ms"] / figures["run_ms"]
    if "peer" in calls:
        figures["times_as_fast_as_peer"] = figures["peer_ms"] / figures["run_ms"]
    return figures | {"peak_mb": peak}


def controls(options: Namespace) -> Figures:
    frame, mask = photo("coffee", *HD), np.tile(np.linspace(0, 1, HD[0]), (HD[1], 1))
    variants: dict[str, dict[str, Any]] = {
        "plain": {},
        "blend": {"style": sdk.Blend([("starry-night", 1), ("udnie", 1)])},
        "keep_color": {"keep_color": True},
        "strength": {"strength": 0.6},
        "two_regions": {"style": sdk.Regions([("udnie", mask)], background="starry-night")},
    }
    painters = {name: stylizer(options, stroke="native", **settings) for name, settings in variants.items()}
    calls = {name: lambda painter=painter: painter.run(frame) for name, painter in painters.items()}
    seconds = median_seconds(calls, 15)
    return {f"{name}_over_plain": seconds[name] / seconds["plain"] for name in list(variants)[1:]}


def outside_the_back_end(options: Namespace) -> Figures:
    painter, frame, inside = stylizer(options, stroke="native"), photo("coffee", *HD), [0.0]
    run = ort.InferenceSession.run_with_iobinding

    def timed(*arguments: Any) -> None:
        start = time.perf_counter()
        run(*arguments)
        inside[0] += time.perf_counter() - start

    painter.run(frame)
    with mock.patch.object(ort.InferenceSession, "run_with_iobinding", timed):
        start = time.perf_counter()
        for _ in range(20):
            painter.run(frame)
        return {"percent": 100 * (1 - inside[0] / (time.perf_counter() - start))}


def model(options: Namespace, engine: str) -> Figures:
    """A 720p frame at the native stroke, and a style picture that it has not seen."""
    painter, frame = stylizer(options, engine, stroke="native"), photo("coffee", *HD)
    styles = iter([photo("cat", 720 + index, 512) for index in range(12)])  # one that is known would be in a cache
    calls = {"run": lambda: painter.run(frame), "set_style": lambda: painter.set_style(next(styles))}
    figures = milliseconds(calls, 11 if engine == "live" else 2)
    return figures | {"set_style_in_frames": figures["set_style_ms"] / figures["run_ms"]}
