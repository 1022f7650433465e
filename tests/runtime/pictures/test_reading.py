"""Files as people have them. Expected colours come from the standards' own matrices, not from Impasto's."""

import io
import struct
import sys
import warnings
import zlib
from contextlib import nullcontext

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, PngImagePlugin

from runtime.errors import ImpastoWarning, InputError, MissingExtraError
from runtime.pictures.reading import read_picture
from tests.media_files import card, corner_error

pytestmark = pytest.mark.filterwarnings("error::runtime.errors.ImpastoWarning", "ignore:::PIL")

CARD = card(128, 96)
LIGHT = ((CARD / 255 + 0.055) / 1.055) ** 2.4
IN_P3 = LIGHT @ np.transpose([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
IN_ADOBE = LIGHT @ np.transpose([[0.7152, 0.2848, 0], [0, 1, 0], [0, 0.0412, 0.9588]])
IN_2020 = LIGHT @ np.transpose([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
P3 = 1.055 * IN_P3 ** (1 / 2.4) - 0.055
_POWER = (IN_2020 * 203 / 10000) ** 0.1593017578125
PQ = ((0.8359375 + 18.8515625 * _POWER) / (1 + 18.6875 * _POWER)) ** 78.84375
LINEAR = imagecodecs.cms_profile(
    "rgb", whitepoint=[0.3127, 0.329, 1], primaries=[0.64, 0.33, 0.3, 0.6, 0.15, 0.06], gamma=1
)
NOISE = np.random.default_rng(0).integers(0, 256, (40, 56, 3), np.uint8)


def levels(signal, bits=8):
    return (signal * (2**bits - 1)).round().astype(np.uint8 if bits == 8 else np.uint16 if bits <= 16 else np.uint32)


def saved(pixels, kind, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def chunk(kind, data, checksum=None):
    return len(data).to_bytes(4) + kind + data + (checksum or zlib.crc32(kind + data).to_bytes(4))


def png(pixels, *chunks, at=33):
    whole = bytes(imagecodecs.png_encode(pixels))
    return whole[:at] + b"".join(chunks) + whole[at:]


def tiff(pixels, **options):
    tifffile.imwrite(file := io.BytesIO(), pixels, **{"photometric": "rgb", "metadata": None} | options)
    return file.getvalue()


def heic(signal, primaries, transfer):
    picture = pillow_heif.from_bytes("RGB;16", (128, 96), levels(signal, 16).tobytes())
    picture.save(
        file := io.BytesIO(), quality=-1, chroma=444, color_primaries=primaries, transfer_characteristics=transfer
    )
    return file.getvalue()


def adobe_jpeg():
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 0xFFFF, 0xA005: {1: "R03"}}
    return saved(levels(IN_ADOBE ** (256 / 563)), "JPEG", exif=exif, quality=100, subsampling=0)


def psd(planes, mode, depth):
    header = struct.pack(">4sH6xHIIHH", b"8BPS", 1, planes.shape[2], *planes.shape[:2], depth, mode)
    return header + bytes(14) + planes.transpose(2, 0, 1).astype(planes.dtype.newbyteorder(">")).tobytes()


def bmp_with_profile(pixels, profile):
    rows = pixels[::-1, :, ::-1].tobytes()
    header = struct.pack(
        "<IiiHHII16x16x4s48x4xII4x", 124, 128, 96, 1, 24, 0, len(rows), b"DEBM", 124 + len(rows), len(profile)
    )
    return struct.pack("<2sI4xI", b"BM", 0, 138) + header + rows + profile


def profile_chunk(profile, **options):
    return chunk(b"iCCP", b"sRGB\0\0" + zlib.compress(profile), **options)


def read_rgb(source):
    return read_picture(source).bgr[..., ::-1]


P3_POINTS = (31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
CARDS = {
    "png cICP P3": lambda: png(levels(P3), chunk(b"cICP", bytes([12, 13, 0, 1]))),
    "png cICP PQ": lambda: png(levels(PQ, 16), chunk(b"cICP", bytes([9, 16, 0, 1]))),
    "png cICP narrow": lambda: png(levels((CARD / 255 * 219 + 16) / 255), chunk(b"cICP", bytes([1, 13, 0, 0]))),
    "png cICP before a profile": lambda: png(CARD, chunk(b"cICP", bytes([1, 13, 0, 1])), profile_chunk(LINEAR)),
    "png gAMA": lambda: png(levels(LIGHT, 16), chunk(b"gAMA", (100000).to_bytes(4))),
    "png cHRM": lambda: png(levels(P3), chunk(b"cHRM", struct.pack(">8I", *P3_POINTS))),
    "png empty cHRM": lambda: png(CARD, chunk(b"cHRM", bytes(32))),
    "png sRGB before gAMA": lambda: png(CARD, chunk(b"sRGB", b"\0"), chunk(b"gAMA", (100000).to_bytes(4))),
    "png linear profile": lambda: png(levels(LIGHT, 16), profile_chunk(LINEAR)),
    "png profile with a bad checksum": lambda: png(levels(LIGHT, 16), profile_chunk(LINEAR, checksum=b"oops")),
    "png large text": lambda: png(CARD, chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(3_000_000)))),
    "png large text at its end": lambda: png(CARD, chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(3_000_000))), at=-12),
    "png without its end": lambda: png(CARD)[:-12],
    "avif P3": lambda: imagecodecs.avif_encode(levels(P3), 95, primaries=12, transfer=13),
    "avif PQ": lambda: imagecodecs.avif_encode(levels(PQ, 10), 100, bitspersample=10, primaries=9, transfer=16),
    "heic P3": lambda: heic(P3, 12, 13),
    "heic PQ": lambda: heic(PQ, 9, 16),
    "jpeg Adobe RGB by EXIF": adobe_jpeg,
    "bmp profile": lambda: bmp_with_profile(levels(LIGHT), LINEAR),
    "tiff float": lambda: tiff(np.float32(CARD / 255), compression="zlib", predictor=True),
    "tiff half, linear": lambda: tiff(np.float16(LIGHT), iccprofile=LINEAR),
    "tiff 32 bits, big": lambda: tiff(levels(CARD / 255, 32), bigtiff=True),
    "tiff planes": lambda: tiff(levels(CARD / 255, 16).transpose(2, 0, 1), planarconfig="separate", byteorder=">"),
    "tiff turned": lambda: tiff(np.rot90(levels(CARD / 255, 16)), extratags=[(274, "H", 1, 6)]),
    "tiff CMYK": lambda: tiff(levels(np.dstack([1 - CARD / 255, CARD[..., 0] * 0]), 16), photometric="separated"),
    "tiff primaries": lambda: tiff(
        levels(P3),
        extratags=[
            (318, "2I", 2, [n for value in P3_POINTS[:2] for n in (value, 100000)]),
            (319, "2I", 6, [n for value in P3_POINTS[2:] for n in (value, 100000)]),
        ],
    ),
    "tiff saved selection": lambda: tiff(np.dstack([CARD, CARD[..., 0] * 0]), extrasamples=["unspecified"]),
    "psd 8": lambda: psd(CARD, 3, 8),
    "psd 16": lambda: psd(levels(CARD / 255, 16), 3, 16),
    "psd 32": lambda: psd(np.float32(LIGHT), 3, 32),
    "psd CMYK": lambda: psd(np.dstack([CARD, CARD[..., 0] | 255]), 4, 8),
}


@pytest.mark.parametrize("name", CARDS)
def test_every_statement_of_color_and_every_layout_gives_the_card(name):
    picture = read_picture(CARDS[name]())
    assert picture.bgr.shape == CARD.shape and picture.alpha is None
    assert corner_error(picture.bgr[..., ::-1]) <= 5 and np.abs(picture.bgr[48, 64] - 128.0).max() <= 2


@pytest.mark.parametrize(
    "statement", [profile_chunk(LINEAR), chunk(b"gAMA", (100000).to_bytes(4))], ids=["icc", "gamma"]
)
def test_deep_linear_shadows_keep_every_level(statement):
    ramp = np.arange(256)[None, :, None].repeat(3, 2) / 255
    light = np.where(ramp <= 0.04045, ramp / 12.92, ((ramp + 0.055) / 1.055) ** 2.4)
    assert np.abs(read_rgb(png(levels(light, 16), statement)) - ramp * 255).max() <= 1


def test_jpeg_xl_is_read_or_named(monkeypatch):
    data = imagecodecs.jpegxl_encode(CARD, lossless=True)
    with monkeypatch.context() as patch, pytest.raises(MissingExtraError, match=r"JPEG XL.*\[jxl\]"):
        patch.setitem(sys.modules, "pillow_jxl", None)
        read_picture(data)
    pytest.importorskip("pillow_jxl")
    np.testing.assert_array_equal(read_rgb(data), CARD)
    with pytest.raises(InputError, match="deep grey JPEG XL with alpha"):
        read_picture(imagecodecs.jpegxl_encode(np.full((9, 8, 2), 30_000, np.uint16), lossless=True))


@pytest.mark.parametrize("from_jpeg", [False, True])
def test_jpeg_xl_is_upright_and_keeps_its_tags(from_jpeg):
    pytest.importorskip("pillow_jxl")
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Artist], exif[ExifTags.Base.Orientation] = "Berthe", 6 if from_jpeg else 1
    if from_jpeg:
        Image.fromarray(np.rot90(CARD)).save(file, "JPEG", quality=98, subsampling=0, exif=exif)
        data = bytes(imagecodecs.jpegxl_encode_jpeg(file.getvalue()))
    else:
        Image.fromarray(CARD).save(file, "JXL", lossless=True, exif=exif.tobytes())
        data = file.getvalue()
    picture = read_picture(data)
    assert np.abs(picture.bgr[..., ::-1].astype(int) - CARD).mean() < 1
    assert picture.tags[ExifTags.Base.Artist] == "Berthe"


def test_premultiplied_colors_are_restored():
    picture = read_picture(
        tiff(levels(np.dstack([CARD / 510, np.full((96, 128), 0.5)]), 16), extrasamples=["assocalpha"])
    )
    assert corner_error(picture.bgr[..., ::-1]) <= 1 and (picture.alpha == 128).all()


@pytest.mark.parametrize("channels", [1, 3])
def test_a_deep_transparent_value_hides_that_value_alone(channels):
    pixels = np.array([[1000, 1001, 232, 65535]], np.uint16)[..., None].repeat(channels, 2)
    key = chunk(b"tRNS", struct.pack(">H", 1000) * channels)
    assert read_picture(png(pixels, key)).alpha.tolist() == [[0, 255, 255, 255]]


@pytest.mark.parametrize(
    ("data", "layout"),
    [
        (lambda: tiff(np.zeros((8, 8), np.uint16), photometric="cfa"), "16-bit CFA TIFF"),
        (lambda: tiff(CARD, extratags=[(50706, "B", 4, (1, 4, 0, 0))]), "camera raw"),
        (lambda: b"v/1\x01" + bytes(100), "OpenEXR"),
    ],
)
def test_a_layout_that_is_not_read_is_named(data, layout):
    with pytest.raises(InputError, match=layout):
        read_picture(data())


@pytest.mark.parametrize(
    "data",
    [
        lambda: png(CARD, chunk(b"eXIf", b"XXXXXXXXXXXX")),
        lambda: png(CARD, chunk(b"tEXt", b"a\0b", b"oops")),
        lambda: png(CARD, chunk(b"pHYs", b"\0")),
        lambda: png(CARD, chunk(b"tEXt", b"a\0" + bytes(99)), at=-12)[:-50],
        lambda: saved(CARD, "WEBP", exif=b"XXXXXXXXXXXX", lossless=True),
    ],
)
def test_damaged_trimmings_cost_a_notice_and_no_pixel(data):
    with pytest.warns(ImpastoWarning, match="passed over"):
        np.testing.assert_array_equal(read_rgb(data()), CARD)


@pytest.mark.parametrize("kind", ["JPEG", "AVIF", "HEIF"])
def test_unreadable_exif_spoils_no_picture(kind):
    warnings.simplefilter("ignore")
    exif = Image.Exif()
    exif[0x010F] = "A camera"
    data = saved(CARD, kind, exif=exif.tobytes(), quality=95)
    assert b"MM\0*" in data and corner_error(read_rgb(data.replace(b"MM\0*", b"XXXX"))) <= 5


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_without_its_end_is_read_only_if_every_pixel_is_there(options):
    data = saved(NOISE, "JPEG", **options)
    np.testing.assert_array_equal(read_rgb(data[:-2]), read_rgb(data))
    at_restart = [data.index(b"\xff\xd1")] if "restart_marker_rows" in options else []
    for length in [*range(700, len(data) - 10, 37), *at_restart]:
        with pytest.raises(InputError, match="cut short"):
            read_picture(data[:length])


def test_pillows_limit_on_texts_is_put_back():
    before = PngImagePlugin.MAX_TEXT_CHUNK
    read_picture(CARDS["png large text"]())
    assert before == PngImagePlugin.MAX_TEXT_CHUNK < 3_000_000


class Upload:
    """Like a web framework's stream: it cannot seek."""

    def __init__(self, data):
        self.read = io.BytesIO(data).read


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview, io.BytesIO, Upload])
@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_bytes_and_file_objects_are_read_like_files(wrap, kind):
    source = wrap(saved(CARD, kind))
    np.testing.assert_array_equal(read_rgb(source), CARD)
    assert not getattr(source, "closed", False)


@pytest.mark.parametrize(
    ("mode", "cause"), [("rb", "a.png is empty.*rewind"), ("r", "mode 'rb'"), (None, "not an image")]
)
def test_what_is_wrong_with_an_object_is_said(tmp_path, mode, cause):
    (tmp_path / "a.png").touch()
    with (
        (tmp_path / "a.png").open(mode) if mode else nullcontext(b"<html>") as source,
        pytest.raises(InputError, match=cause),
    ):
        read_picture(source)


@pytest.mark.parametrize("name", ["png cICP PQ", "tiff float", "tiff planes", "psd 16", "avif PQ", "bmp profile"])
def test_a_mangled_header_is_read_or_refused_cleanly(name):
    warnings.simplefilter("ignore")
    data, random = CARDS[name](), np.random.default_rng(0)
    for _ in range(40):
        mangled = bytearray(data)
        mangled[random.integers(min(len(data), 300))] ^= 1 << random.integers(3)
        try:
            assert read_picture(mangled).bgr.dtype == np.uint8
        except InputError as error:
            assert "\n" not in str(error)
