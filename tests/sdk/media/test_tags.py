from fractions import Fraction

import av
import pytest
from PIL import Image, IptcImagePlugin, PngImagePlugin

import sdk
from sdk.media.tags import later_timecode, tells_place
from tests.media_files import STYLE, card, write_clip
from tests.toy_engine import toy_engine

XMP = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/"
 xmlns:exif="http://ns.adobe.com/exif/1.0/" xmlns:aux="http://ns.adobe.com/exif/1.0/aux/"
 xmp:Rating="4" exif:GPSLatitude="SECRET" aux:SerialNumber="SECRET">
<dc:subject><rdf:Bag><rdf:li>boats &amp; gulls</rdf:li></rdf:Bag></dc:subject>
<exif:GPSLongitude>SECRET</exif:GPSLongitude>
</rdf:Description></rdf:RDF></x:xmpmeta>"""
AUTHOR = "Zoë 山田".encode()


@pytest.fixture(scope="module")
def stylizer():
    return sdk.Stylizer(toy_engine(), style=STYLE, device="cpu", threads=1)


@pytest.fixture
def photo(tmp_path):
    exif = Image.Exif()
    exif.update({0x013B: AUTHOR, 0x8298: "CC BY", 0x0112: 6, 0x8825: {0x1B: b"SECRET"}})
    exif[0x8769] = {0x9003: "2021:05:06 07:08:09", 0xA431: "SECRET", 0x927C: b"SECRET"}
    records = b"\x1c\2\x78\0\x04Caf\xe9" + b"\x1c\2\x5a\0\6SECRET"  # a caption, and the city
    block = b"Photoshop 3.0\08BIM\4\4\0\0" + len(records).to_bytes(4) + records
    extra = b"\xff\xed" + (len(block) + 2).to_bytes(2) + block
    Image.fromarray(card()).save(tmp_path / "a.jpg", exif=exif, xmp=XMP, extra=extra)
    return tmp_path / "a.jpg"


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".avif", ".heic", ".tif"])
def test_a_photo_keeps_its_credits_and_loses_its_place_into_and_out_of_every_format(stylizer, photo, suffix):
    between = sdk.stylize_file(stylizer, photo, photo.with_name(f"b{suffix}"))
    assert b"SECRET" not in between.read_bytes()
    with Image.open(sdk.stylize_file(stylizer, between, photo.with_name("c.jpg"))) as image:
        exif, xmp = image.getexif(), image.info["xmp"].decode()
        assert image.size == (48, 64) and 0x0112 not in exif and 0x8825 not in exif
        assert (exif[0x013B].encode("latin-1"), exif[0x8298]) == (AUTHOR, "CC BY")
        assert exif.get_ifd(0x8769) == {0x9003: "2021:05:06 07:08:09"}
        assert "Rating>4<" in xmp and "boats &amp; gulls" in xmp and "Café" in xmp
        assert suffix != ".jpg" or IptcImagePlugin.getiptcinfo(image)[2, 120] == "Café".encode()


def test_a_pngs_texts_are_kept(stylizer, tmp_path):
    texts = PngImagePlugin.PngInfo()
    texts.add_text("Author", "<Ada>"), texts.add_text("Location", "SECRET")
    Image.fromarray(card()).save(tmp_path / "a.png", pnginfo=texts)
    data = sdk.stylize_file(stylizer, tmp_path / "a.png", tmp_path / "b.png").read_bytes()
    assert b"&lt;Ada&gt;" in data and b"SECRET" not in data


def test_a_format_without_tags_says_so_and_no_metadata_strips_them(stylizer, photo):
    with pytest.warns(sdk.ImpastoWarning, match="cannot hold"):
        sdk.stylize_file(stylizer, photo, photo.with_name("b.bmp"))
    with Image.open(sdk.stylize_file(stylizer, photo, photo.with_name("b.jpg"), metadata=False)) as image:
        assert [marker for marker, _ in image.applist] == ["APP0", "APP2"]  # JFIF, and the sRGB profile


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
@pytest.mark.parametrize(
    ("options", "kept"),
    [({}, {"01:00:59:20", "Ada"}), ({"start": 0.25}, {"01:01:00:02", "Ada"}), ({"metadata": False}, set())],
)
def test_a_clip_keeps_its_timecode_and_author(stylizer, tmp_path, suffix, options, kept):
    tags = {"timecode": "01:00:59:20", "artist": "Ada", "comment": "at 48.85770, 2.29500"}
    source = write_clip(tmp_path / "a.mov", prepare=lambda stream: stream.container.metadata.update(tags))
    with av.open(sdk.stylize_file(stylizer, source, tmp_path / f"b{suffix}", **options)) as result:
        found = {**result.metadata, **result.streams.video[0].metadata}
    assert {text for name, text in found.items() if name.lower() in tags} == kept


def test_a_tag_that_is_not_utf_8_stops_nothing(stylizer, tmp_path):
    source = write_clip(tmp_path / "a.mp4", prepare=lambda stream: stream.container.metadata.update(title="caf# noir"))
    source.write_bytes(source.read_bytes().replace(b"caf#", b"caf\xe9"))
    with av.open(sdk.stylize_file(stylizer, source, tmp_path / "b.mkv")) as result:
        assert result.metadata["title"].endswith(" noir")


@pytest.mark.parametrize(
    ("code", "frames", "later"),
    [("00:00:59;29", 1, "00:01:00;02"), ("00:09:59;29", 1, "00:10:00;00"), ("00:00:00;00", 107892, "01:00:00;00")],
)
def test_drop_frame_timecode_skips_its_numbers(code, frames, later):
    assert (
        later_timecode(code, frames, Fraction(30000, 1001)) == later and later_timecode(later, 0, Fraction(30)) == later
    )


@pytest.mark.parametrize(
    "text",
    [
        "[iso : 100] [latitude: 41.424] [longtitude: 2.234]",
        "HOME(149.0251,-20.2532) 2017.08.05 14:11:51",
        "$GPRMC,123519,A,4807.038,N",
        "54 km/h N51.50735 W0.12776",
        "48°51'24\"N 2°21'03\"E",
        "SN: 1581F4XF",
    ],
)
def test_telemetry_is_known(text):
    assert tells_place(text)


@pytest.mark.parametrize(
    "text", ["Turn on the GPS.", "Home by 10.30, or later.", "A serial killer, in 1984.", "It's 30° out"]
)
def test_dialogue_is_not_telemetry(text):
    assert not tells_place(text)
