from typing import Annotated, Any

from typer import Option

from runtime.errors import SettingError
from sdk.cli.options import BackendName, Device, EngineName, Stroke, Threads, frame_size, open_stylizer

MAX_SIDE = 8192
MAX_SECONDS = 3600


def bench(
    engine: EngineName = None,
    size: Annotated[
        list[str] | None, Option(metavar="WxH", help="The frame size, 1280x720 by default. Repeat it for several.")
    ] = None,
    device: Device = "auto",
    backend: BackendName = "auto",
    stroke: Stroke = "1.0",
    threads: Threads = None,
    seconds: Annotated[float, Option(metavar="NUMBER", help="Roughly how long to measure each row.")] = 4.0,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Measure latency and throughput on this machine, copies to and from the GPU included."""
    import json
    from dataclasses import asdict
    from functools import partial

    from runtime.backends.cuda.driver import find_gpu
    from runtime.pictures.probe import probe_picture
    from sdk.speed import Paint, PaintAll, measure, moving_frames
    from sdk.stylizer import gpu_index

    sizes = [frame_size(text) for text in size or ["1280x720"]]
    if max(map(max, sizes)) > MAX_SIDE:
        raise SettingError(f"--size is too large. Give a width and height up to {MAX_SIDE} each.")
    if not 0 < seconds <= MAX_SECONDS:
        raise SettingError(f"--seconds is {seconds}. Give a number above 0, up to {MAX_SECONDS}.")
    style = probe_picture(512, 512, seed=1)
    with open_stylizer(engine, style, stroke=stroke, device=device, backend=backend, threads=threads) as stylizer:
        results = []
        for width, height in sizes:
            frames = moving_frames(width, height)
            with stylizer.stream() as stream:
                modes: dict[str, tuple[Paint, PaintAll]] = {
                    "pictures": (stylizer.run, partial(map, stylizer.run)),
                    "video": (stream.run, stream.map),
                }
                for mode, painters in modes.items():
                    painted_at = "{1}x{0}".format(*stylizer.painting_size(height, width))
                    row = {"size": f"{width}x{height}", "painted_at": painted_at, "mode": mode}
                    results.append(row | asdict(measure(*painters, frames, seconds)))
        gpu = gpu_index(stylizer)
        report = {
            "format_version": 1,
            "model": stylizer.engine.manifest.model,
            "device": stylizer.device,
            "gpu": None if gpu is None else find_gpu(gpu).name,
            "backend": stylizer.backend,
            "stroke": stylizer.stroke,
            "threads": threads,
            "results": results,
        }
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        _print_table(report)


def _print_table(report: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    figures = (Column(heading, justify="right") for heading in ("frames", "median ms", "p99 ms", "frames/s"))
    table = Table("size", "painted at", "mode", *figures, box=None)
    for row in report["results"]:
        table.add_row(*(f"{value:.2f}" if isinstance(value, float) else str(value) for value in row.values()))
    print(f"{report['model']} on {report['gpu'] or 'the CPU'}, with {report['backend']}; copies included")
    Console().print(table)
