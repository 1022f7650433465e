"""Which of a file's tags its painted copy keeps: those on a list, so that the place and serial numbers stay out."""

import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from PIL import Image, PngImagePlugin
from PIL.ExifTags import IFD, Base

from runtime.errors import notice
from runtime.files import StrPath
from runtime.pictures.color import Tags

_PLACE_OR_SERIAL = re.compile(
    r"\b(gps|rtk|home|lat|lon|lng)[a-z_]*\W{0,4}[nsew]?\W{0,2}\d{1,3}[.,]\d{3}"  # GPS(20.0000, [latitude: 1.234
    r"|\d\.\d{4,}\D{1,20}\d{1,3}\.\d{4}"  # any pair of such figures
    r"|\bG[PN](RMC|GGA|GLL)\b"  # NMEA
    r"|\d\s?(°|deg)\s?\d{1,2}(\.\d+)?\s?['\u2032]"
    r"|\b(s/?n|serial(\s?(number|no))?)\s?[:=#]\s?[\w-]*\d",
    re.IGNORECASE,
)
# Not statistics either, which no longer hold. QuickTime's own names are changed for those that every muxer knows.
_VIDEO_TAGS = {
    **{name: name for name in ("title", "language", "creation_time", "date", "artist", "author", "copyright")},
    **{name: name for name in ("comment", "description", "keywords", "rating")},
    **{f"com.apple.quicktime.{name}": name for name in ("title", "artist", "copyright", "description", "keywords")},
    "com.apple.quicktime.author": "artist",
    "com.apple.quicktime.creationdate": "date",
}

_EXIF_TEXTS = (Base.ImageDescription, Base.Artist, Base.Copyright, Base.DateTime)
_WINDOWS_TEXTS = (Base.XPTitle, Base.XPComment, Base.XPAuthor, Base.XPKeywords, Base.XPSubject)
_EXIF_TIMES = (
    Base.DateTimeOriginal, Base.OffsetTimeOriginal, Base.SubsecTimeOriginal, Base.DateTimeDigitized,
    Base.OffsetTimeDigitized, Base.SubsecTimeDigitized, Base.OffsetTime,
)  # fmt: skip
_RATINGS = (Base.Rating, Base.RatingPercent)

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_DC, _PHOTOSHOP = "{http://purl.org/dc/elements/1.1/}", "{http://ns.adobe.com/photoshop/1.0/}"
_XMP_KEPT = {
    namespace + name
    for namespace, names in {
        _DC: "creator rights description title subject date",
        _PHOTOSHOP: "DateCreated Credit Headline",
        "{http://ns.adobe.com/xap/1.0/}": "Rating Label CreateDate",
        "{http://ns.adobe.com/xap/1.0/rights/}": "Marked Owner UsageTerms WebStatement",
        "{http://ns.adobe.com/exif/1.0/}": "DateTimeOriginal DateTimeDigitized",
        "{http://ns.adobe.com/lightroom/1.0/}": "hierarchicalSubject",
        "{http://ns.microsoft.com/photo/1.0/}": "Rating",
        "{http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/}": "AltTextAccessibility",
    }.items()
    for name in names.split()
}
# IPTC's data sets and PNG's texts as XMP, which other formats can hold too: the property, and its kind of list.
_AS_XMP: dict[tuple[int, str], tuple[str, str | None]] = {
    (5, "Title"): (_DC + "title", "Alt"),
    (25, "Keywords"): (_DC + "subject", "Bag"),
    (55, "Creation Time"): (_PHOTOSHOP + "DateCreated", None),
    (80, "Author"): (_DC + "creator", "Seq"),
    (105, "Headline"): (_PHOTOSHOP + "Headline", None),
    (110, "Credit"): (_PHOTOSHOP + "Credit", None),
    (116, "Copyright"): (_DC + "rights", "Alt"),
    (120, "Description"): (_DC + "description", "Alt"),
}
_IPTC_KEPT = {number for number, _ in _AS_XMP} | {60}  # and the time of day
_JPEG_SEGMENT = 65000  # bytes


def tells_place(text: str) -> bool:
    """Whether free text holds coordinates or a serial number."""
    return bool(_PLACE_OR_SERIAL.search(text))


def kept_video_tags(tags: Mapping[str, str]) -> dict[str, str]:
    named = {_VIDEO_TAGS.get(name.lower()): text.encode(errors="replace").decode() for name, text in tags.items()}
    return {name: text for name, text in named.items() if name and not tells_place(text)}


def later_timecode(code: str, frames: int, rate: Fraction) -> str | None:
    """SMPTE timecode, `frames` on. With a semicolon, each minute but every tenth skips its first numbers."""
    if not (match := re.fullmatch(r"(\d+):(\d+):(\d+)([:;.])(\d+)", code)):
        return None
    (hours, minutes, seconds, frame), base = map(int, match.group(1, 2, 3, 5)), max(1, round(rate))
    dropped, minutes = base // 15 * (match[4] != ":"), hours * 60 + minutes
    count = (minutes * 60 + seconds) * base + frame - dropped * (minutes - minutes // 10) + frames
    tens, rest = divmod(count, 600 * base - 9 * dropped)
    count += dropped * (9 * tens + max(0, rest - dropped) // (60 * base - dropped))
    seconds, frame = divmod(count, base)
    return f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{match[4]}{frame:02}"


def picture_tag_options(tags: Tags, kind: str, path: StrPath) -> dict[str, Any]:
    """What to pass to `Image.save`, for the format that Pillow calls `kind`."""
    main, iptc = _exif_texts(tags), list(_iptc(tags))
    times = {tag: tags[tag] for tag in _EXIF_TIMES if isinstance(tags.get(tag), str)}
    main |= {tag: tags[tag] for tag in _WINDOWS_TEXTS if isinstance(tags.get(tag), bytes)}
    main |= {tag: tags[tag] for tag in _RATINGS if isinstance(tags.get(tag), int) and 0 <= tags[tag] <= 100}
    xmp = _xmp(tags, iptc)
    if not (main or times or xmp):
        return {}
    exif = Image.Exif()
    exif.update(main | ({IFD.Exif: times} if times else {}))
    records = b"".join(struct.pack(">BBBH", 0x1C, 2, number, len(text)) + text for number, text in iptc)
    records = records and b"\x1c\x01\x5a\0\3\x1b%G" + records  # which says UTF-8
    if kind in ("BMP", "GIF") or (kind == "JPEG" and max(map(len, (xmp, records, exif.tobytes()))) > _JPEG_SEGMENT):
        notice(f"{path} cannot hold the picture's date, author and other tags. Use .png to keep them.")
        return {}
    if kind == "TIFF":  # a compressed one gets no second directory from Pillow, and TIFF/EP has the times in the first
        return {"tiffinfo": main | times | ({Base.XMLPacket: xmp} if xmp else {})}
    options: dict[str, Any] = {"exif": exif.tobytes() if exif else b"", "xmp": xmp}
    if kind == "PNG" and xmp:
        options["pnginfo"] = texts = PngImagePlugin.PngInfo()
        texts.add_itxt("XML:com.adobe.xmp", xmp.decode())
    if kind == "JPEG" and records:
        block = b"Photoshop 3.0\08BIM\4\4\0\0" + len(records).to_bytes(4) + records + b"\0" * (len(records) % 2)
        options["extra"] = b"\xff\xed" + (len(block) + 2).to_bytes(2) + block
    return options


def _exif_texts(tags: Tags) -> dict[int, Any]:
    """As bytes: Pillow reads a text as Latin-1, whatever it is, and would write it as ASCII."""
    texts = {tag: tags[tag].strip("\0 ") for tag in _EXIF_TEXTS if isinstance(tags.get(tag), str)}
    # Scientific programs describe their files' layout in the caption.
    kept = {tag: text for tag, text in texts.items() if not (re.match(r"$|[{<]|ImageJ=", text) or tells_place(text))}
    return {tag: text.encode("latin-1", "replace") for tag, text in kept.items()}


def _iptc(tags: Tags) -> Iterator[tuple[int, bytes]]:
    """The data sets to keep, in UTF-8."""
    data = tags.get("photoshop", {}).get(0x404) or _png_profile(tags, "iptc")
    position = 0
    while isinstance(data, bytes) and 0 <= (position := data.find(b"\x1c\x02", position)) < len(data) - 5:
        number, length = struct.unpack_from(">BH", data, position + 2)
        value, position = data[position + 5 : position + 5 + length], position + 5 + length
        try:
            text = value.decode()
        except UnicodeError:
            text = value.decode("cp1252", "replace")
        if number in _IPTC_KEPT and not tells_place(text):
            yield number, text.encode()[:0x7FFF]


def _xmp(tags: Tags, iptc: list[tuple[int, bytes]]) -> bytes:
    kept = {part.tag: part for part in _xmp_properties(tags) if not tells_place(" ".join(part.itertext()))}
    for (number, keyword), (name, listing) in _AS_XMP.items():
        given: list[Any] = [text.decode(errors="replace") for found, text in iptc if found == number]
        given = given or [tags.get(keyword)]
        texts = [re.sub(r"[\0-\b\v\f\x0e-\x1f]", "", text) for text in given if isinstance(text, str)]
        if name in kept or not texts or any(map(tells_place, texts)):
            continue
        kept[name] = Element(name)
        if listing is None:  # a date is written 20240131 in IPTC, and 2024:01:31 12:00:00 in PNG
            kept[name].text = re.sub(r"^(\d{4}):?(\d\d):?(\d\d)\b", r"\1-\2-\3", texts[0])
            continue
        items = SubElement(kept[name], _RDF + listing)
        for text in texts:
            SubElement(items, _RDF + "li", {"xml:lang": "x-default"} if listing == "Alt" else {}).text = text
    if not kept:
        return b""
    root = Element("x:xmpmeta", {"xmlns:x": "adobe:ns:meta/"})
    SubElement(SubElement(root, _RDF + "RDF"), _RDF + "Description", {_RDF + "about": ""}).extend(kept.values())
    body = ElementTree.tostring(root, "unicode")
    return f'<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>{body}<?xpacket end="w"?>'.encode()


def _xmp_properties(tags: Tags) -> Iterator[Element]:
    packet = tags.get("xmp") or tags.get(Base.XMLPacket) or _png_profile(tags, "xmp")
    packet = packet.encode() if isinstance(packet, str) else packet
    if not isinstance(packet, bytes) or b"<!DOCTYPE" in packet:
        return
    with suppress(ElementTree.ParseError, ValueError, LookupError):
        root = ElementTree.fromstring(packet.strip(b"\0 \r\n"))
        for description in (child for rdf in root.iter(_RDF + "RDF") for child in rdf):
            for name in sorted(_XMP_KEPT & description.attrib.keys()):
                (part := Element(name)).text = description.get(name)
                yield part
            yield from (part for part in description if part.tag in _XMP_KEPT)


def _png_profile(tags: Tags, name: str) -> bytes | None:
    """ImageMagick and GIMP write a name, a length and hexadecimal digits."""
    with suppress(ValueError, KeyError, IndexError):
        return bytes.fromhex(tags[f"Raw profile type {name}"].split(None, 2)[2])
    return None
