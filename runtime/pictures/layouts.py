"""What Pillow misreads or leaves out, read by libraries that know it. Each is imported when it is needed."""

import io
import re
import struct
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, JpegImagePlugin

from runtime.errors import InputError, needs_extra, notice
from runtime.pictures.arrays import check_size
from runtime.pictures.color import Tags
from runtime.pictures.mending import exif_tags, png_chunks
from runtime.pictures.pixels import Samples

Decoded = tuple[Image.Image | Samples, Tags]

_TIFF, _PHOTOSHOP, _JPEG_XL = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), b"8BPS", (b"\xff\x0a", b"\0\0\0\x0cJXL ")
_TIFF_MODES = {0: "L", 1: "L", 2: "RGB", 5: "CMYK", 8: "LAB"}  # by photometric interpretation
_IPTC = 0x404  # among Photoshop's resources
_UNREAD = {
    b"v/1\x01": "an OpenEXR", b"#?R": "a Radiance HDR", b"SDPX": "a DPX", b"XPDS": "a DPX", b"II\xbc": "a JPEG XR",
    b"DDS ": "a DDS", b"gimp xcf": "a GIMP", b"%PDF": "a PDF", b"%!PS": "a PostScript", b"<svg": "an SVG",
}  # fmt: skip


def read_rare_layout(file: BinaryIO, name: str) -> Decoded | None:
    head = _read(file, 8)
    file.seek(0)
    if head.startswith(_TIFF):
        return _read_tiff(file, name)
    if head.startswith(_JPEG_XL):
        return _read_jpeg_xl(file, name)
    return _read_photoshop(file, name) if head.startswith(_PHOTOSHOP) else None


def refuse_by_name(file: BinaryIO, name: str) -> None:
    """Raise if what Pillow cannot open is a picture all the same."""
    head = _read(file, 8)
    kinds = _UNREAD | dict.fromkeys(_TIFF, "an unusual or damaged TIFF") | dict.fromkeys(_JPEG_XL, "a JPEG XL")
    for signature, kind in (kinds | {_PHOTOSHOP: "a Photoshop"}).items():
        if head.startswith(signature):
            raise InputError(f"{name} is {kind} file, which Impasto does not read. Export it as PNG or TIFF.")


def unread_tags(image: Any, file: BinaryIO) -> Tags:
    if image.format == "PNG":
        for kind, length in png_chunks(file):
            if kind == b"cICP" and length == 4 == len(codes := file.read(4)):
                return {"cicp": (codes[0], codes[1], codes[3])}
            if kind == b"IDAT":
                break
    elif image.format == "TIFF":
        return {"photoshop": {_IPTC: image.tag.tagdata.get(ExifTags.Base.IPTCNAA)}}
    elif image.format == "AVIF":
        with suppress(ValueError, RuntimeError, EOFError, SyntaxError):  # Pillow has accepted it, and will judge it
            header = pillow_heif.open_heif(_read(file)).info
            return {key: header.get(key) for key in ("nclx_profile", "bit_depth")}
    elif image.format == "GIF" and (start := _read(file, 4096).find(b"\x0bICCRGBG1012")) > 0:
        file.seek(start + 12)
        return {"icc_profile": b"".join(iter(lambda: file.read(int.from_bytes(file.read(1))), b""))}
    elif image.format in ("BMP", "JPEG2000"):
        head = _read(file, 1 << 20)
        if head[70:74] == b"DEBM" and head[14] >= 124:
            start, length = struct.unpack_from("<II", head, 126)
            return {"icc_profile": _read(file, length, 14 + start)}
        if image.format == "JPEG2000" and (box := re.search(rb"(.{4})colr[\x02\x03]..", head, re.DOTALL)):
            return {"icc_profile": _read(file, int.from_bytes(box[1]) - 11, box.end())}
    return {}


def is_deep(image: Any) -> bool:
    """Whether Pillow's 8 bits would spoil its colour conversion or its transparent value. Ask before loading."""
    if image.format == "PNG" and {"cicp", "icc_profile", "gamma", "transparency"} & image.info.keys():
        return not image.is_animated and bool(re.match(r"L;|.*;16", image.tile[0].args))
    transfer = (image.info.get("nclx_profile") or {}).get("transfer_characteristics")
    return (
        transfer in (8, 16, 18) and image.info["bit_depth"] > 8 and not (image.format == "AVIF" and image.is_animated)
    )


def deep_samples(file: BinaryIO, kind: str | None, tags: Tags) -> Samples:
    from imagecodecs import avif_decode, png_decode

    decode: Any = {"PNG": png_decode, "AVIF": avif_decode}.get(
        kind or "", partial(pillow_heif.open_heif, convert_hdr_to_8bit=False)
    )
    values = np.atleast_3d(np.asarray(decode(_read(file))))
    white = 2 ** tags["bit_depth"] - 1 if kind == "AVIF" else np.iinfo(values.dtype).max
    return Samples(values, "L" if values.shape[2] < 3 else "RGB", white)


def unclipped(image: Image.Image) -> Image.Image | Samples:
    """Pillow would clip deep grey to 255 instead of scaling it."""
    if image.mode[0] not in "IF":
        return image
    values = np.atleast_3d(np.asarray(image))
    white = _white(values, 16)
    if "transparency" in image.info:
        values = np.dstack([values, np.where(values == image.info["transparency"], 0, white).astype(values.dtype)])
    return Samples(values, "L", white)


def _white(values: np.ndarray, bits: int) -> float:
    if values.dtype.kind in "ub":
        return 2**bits - 1
    brightest = float(np.nanmax(values))  # signed and floating-point files state no range; highlights may pass 1
    return 1 if values.dtype.kind == "f" and brightest < 16 else 255 if brightest <= 255 else max(brightest, 65535)


def _read_tiff(file: BinaryIO, name: str) -> Decoded | None:
    """None for the everyday layouts, which Pillow reads."""
    from tifffile import TiffFile

    tiff = TiffFile(file, name="picture")
    page = tiff.pages.first
    kind, bits, separate = int(page.photometric), page.bitspersample, page.planarconfig == 2
    if page.is_dng or (page.is_reduced and page.subifds) or _read(file, 2, 8) == b"CR":
        raise InputError(f"{name} is a camera raw file. Export it as JPEG or TIFF first.")
    check_size(name, page.imagewidth, page.imagelength)
    if kind in (3, 6) or (bits in (1, 8) and page.sampleformat == 1 and not separate and not page.extrasamples):
        return None
    if kind not in _TIFF_MODES or page.imagedepth > 1 or page.sampleformat > 3 or not isinstance(bits, int):
        layout = f"{bits}-bit {getattr(page.photometric, 'name', kind)}"
        raise InputError(f"{name} is a {layout} TIFF, a layout that Impasto does not read. Export it as RGB.")
    if len(tiff.pages) > 1 and not tiff.pages.get(1).aspage().is_reduced:  # a preview is no page
        notice(f"{name} has several frames or pages; only the first is used.")
    values, count = np.atleast_3d(page.asarray(squeeze=False)[:, 0]), Image.getmodebands(_TIFF_MODES[kind])
    values = np.moveaxis(values[..., 0], 0, -1) if separate else values[0]
    alpha = page.extrasamples[0] if page.extrasamples else 0  # the rest are an editor's saved selections
    values = values[..., : count + bool(alpha)]
    white = _white(values, bits)
    if kind == 0:
        values[..., 0] = white - values[..., 0]
    if kind == 8:
        values[..., 1:3] ^= 1 << (bits - 1)  # stored with a sign
    exif = Image.Exif()
    exif.bigtiff, exif.endian = tiff.is_bigtiff, tiff.byteorder
    tags = {**exif_tags(exif, name, lambda: exif.load_from_fp(file, page.offset)), "icc_profile": page.iccprofile}
    tags[ExifTags.Base.Orientation] = page.tags.valueof("Orientation")
    if iptc := page.tags.get("IPTCNAA"):
        tags["photoshop"] = {_IPTC: _read(file, iptc.valuebytecount, iptc.valueoffset)}
    tags["dpi"] = page.get_resolution(2) if page.resolutionunit != 1 else (0, 0)
    return Samples(values, _TIFF_MODES[kind], white, premultiplied=alpha == 1), tags


def _read_jpeg_xl(file: BinaryIO, name: str) -> Decoded:
    with needs_extra("jxl", f"{name} is a JPEG XL picture, and reading it"):
        from pillow_jxl import Decoder  # its plugin for Pillow fails from Pillow 13.1 on
    was_jpeg, header, data, profile, boxes = Decoder()(file.read())
    check_size(name, header.width, header.height)
    image: Image.Image
    if was_jpeg:
        image, turned = JpegImagePlugin.JpegImageFile(io.BytesIO(data)), {}
    elif header.mode == "LA" and len(data) > 2 * header.width * header.height:
        raise InputError(f"{name} is deep grey JPEG XL with alpha, which Impasto does not read. Export it as PNG.")
    else:
        image = Image.frombytes(header.mode.replace("F;16", "F"), (header.width, header.height), data)
        held = {box.box_type: box.data for box in boxes}
        exif = held.get(b"Exif", b"")
        exif = exif[4:] if exif.startswith(b"\0") else exif  # most writers put an offset first
        image.info = {"exif": exif, "xmp": held.get(b"xml ", b""), "icc_profile": profile}
        turned = {ExifTags.Base.Orientation: 1}  # by its decoder
    return unclipped(image), {**image.info, **exif_tags(image, name), **turned}


def _read_photoshop(file: BinaryIO, name: str) -> Decoded:
    from psd_tools import PSDImage

    check_size(name, *struct.unpack(">II", _read(file, 8, 14))[::-1])
    file.seek(0)
    psd = PSDImage.open(file)
    if not psd.has_preview() or psd.color_mode.name == "MULTICHANNEL":
        layout = "with spot channels only" if psd.has_preview() else "saved without Maximize Compatibility"
        raise InputError(f"{name} is a Photoshop file {layout}. Export it as PNG or TIFF.")
    resource = psd.image_resources.get_data
    exif = Image.Exif()
    tags = exif_tags(exif, name, lambda: exif.load(resource(1058) or b""))
    tags |= {"icc_profile": resource(1039), "xmp": resource(1060)}
    tags["photoshop"] = {_IPTC: resource(_IPTC)}
    tags[ExifTags.Base.Orientation] = 1  # Photoshop turned it when it opened the original
    if psd.depth == 32:  # always linear
        return Samples(psd.numpy(), "L" if psd.channels < 3 else "RGB", 1), tags | {"gamma": 1}
    image = psd.topil(apply_icc=False)
    assert image is not None
    if image.mode == "RGBA":  # Photoshop lays it on white, which psd-tools undoes. Other programs do not
        stored: list[Any] = [psd.topil(channel, apply_icc=False) for channel in range(3)]
        alpha = np.asarray(image.getchannel("A"), np.int16)
        if ((np.min(stored, axis=0) + alpha < 250) & (alpha > 0)).any():
            image = Image.merge("RGBA", [*stored, image.getchannel("A")])
    return image, tags


def _read(file: BinaryIO, length: int = -1, start: int = 0) -> bytes:
    file.seek(start)
    return file.read(length)
