from dataclasses import replace

import msgspec

from runtime.paint.graphs import Graphs


def full_hd_graph(engine):
    """The frame graph as `--max-size 1920x1080` builds it."""
    graph = Graphs(replace(engine, manifest=msgspec.structs.replace(engine.manifest, max_size=(1920, 1080)))).frame()
    assert graph.shapes["frame"][2] == (1, 1080, 1920, 3)
    return graph
