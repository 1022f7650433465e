"""The video codecs that Impasto writes, and how their encoders are set."""

import re
from bisect import bisect
from dataclasses import dataclass

from runtime.errors import SettingError

DEFAULT_QUALITY = 90
_LARGE_FRAME = 1_000_000  # pixels; painting hardly grows beyond this, and encoding does
Options = dict[str, str]


@dataclass(frozen=True)
class Codec:
    name: str  # as users type it
    title: str
    encoder: str
    pixel_format: str
    alpha_format: str | None = None
    even_sides: tuple[bool, bool] = (False, False)  # whether it needs an even width, and an even height
    gpu_encoder: str | None = None

    def options(self, quality: int | None, pixels: int, *, live: bool, reorder: bool) -> Options:
        """For `encoder`. `live` spends the fewest cycles, and holds no frame back."""
        level = _level(quality)
        match self.name:
            case "h264" if live:
                return {"crf": f"{level:.1f}", "preset": "ultrafast", "tune": "zerolatency"}
            case "h264" if pixels > _LARGE_FRAME:
                # Half the encoder's time goes on arithmetic coding and B-frames. Without them, a file of the same
                # quality is about a fifth larger. A lower qcomp makes up for what B-frames gave to still scenes.
                quick = "cabac=0:bframes=0:weightp=0:partitions=i8x8:chroma-qp-offset=-1:qcomp=0.55:deblock=1,1"
                return {"crf": f"{level + 0.2:.1f}", "preset": "superfast", "x264-params": quick}
            case "h264":  # slower presets only make the file smaller, and would take cores from the painter
                return {"crf": f"{level:.1f}", "preset": "superfast"} | ({} if reorder else {"bf": "0"})
            case "hevc":
                quiet = "log-level=none" + ":bframes=0" * (not reorder)
                return {"crf": f"{level:.1f}", "preset": "superfast", "x265-params": quiet}
            case "vp9":
                speed = {"deadline": "realtime", "cpu-used": "7", "row-mt": "1"}
                return {"crf": str(round(level * 1.2)), "b": "0", **speed} | ({"lag-in-frames": "0"} if live else {})
            case "prores":  # Proxy, LT, standard and HQ
                return {"profile": str(bisect([40, 60, 80], quality or DEFAULT_QUALITY))}
            case "prores4444":
                return {"profile": "4"}
            case "ffv1":  # as archives ask: each frame stands alone, and has checksums
                return {"level": "3", "g": "1", "slicecrc": "1"}
        return {}

    def gpu_options(self, quality: int | None, gpu: int, *, live: bool, reorder: bool) -> Options:
        options = {"gpu": str(gpu), "preset": "p4", "rc": "vbr", "cq": f"{_level(quality):.1f}", "b": "0"}
        return options | ({} if reorder else {"bf": "0"}) | ({"delay": "0"} if live else {})


CODECS = {
    codec.name: codec
    for codec in (
        Codec("h264", "H.264", "libx264", "yuv420p", None, (True, True), "h264_nvenc"),
        Codec("hevc", "HEVC", "libx265", "yuv420p", None, (True, True), "hevc_nvenc"),
        Codec("prores", "ProRes 422", "prores_aw", "yuv422p10le", None, (True, False)),
        Codec("prores4444", "ProRes 4444", "prores_aw", "yuv444p10le", "yuva444p10le", (True, False)),
        Codec("ffv1", "FFV1", "ffv1", "bgr0", "bgra"),
        Codec("vp9", "VP9", "libvpx-vp9", "yuv420p", "yuva420p"),
    )
}
UNCOMPRESSED = Codec("raw", "YUV4MPEG", "rawvideo", "yuv420p")
_OTHER_NAMES = {"avc": "h264", "x264": "h264", "h265": "hevc", "x265": "hevc", "prores422": "prores"}


def codec_named(name: object) -> Codec:
    plain = re.sub(r"[-_. ]", "", str(name).lower())
    if (codec := CODECS.get(_OTHER_NAMES.get(plain, plain))) is None:
        raise SettingError(f"There is no codec {name!r}. Choose from {', '.join(CODECS)}.")
    return codec


def _level(quality: int | None) -> float:
    """On H.264's scale, where 16 is visually lossless and 51 the worst."""
    return 12 + (100 - (quality or DEFAULT_QUALITY)) * 0.39
