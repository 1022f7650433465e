"""The papers' own weight files, recognised by their keys whatever they are called.

`python -m training.authors FILE -o FOLDER` puts their VGG-19 in an encoders folder, to train with.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor, nn

from runtime.command import plain_errors
from runtime.errors import CheckpointError
from runtime.files import StrPath, atomic_output
from training.models import build_model
from training.models.base import StyleModel
from training.models.vgg import Vgg
from training.torch7 import read_sequential

SUFFIXES = (".pth", ".pt", ".t7", ".pkl", ".ckpt")
VGG, DECODER, TRANSFORMER, TFPAC = "VGG-19", "AesPA-Net decoder", "AesPA-Net transformer", "TFP-AC model"
# For each kind of file, a key that only it has and the name under which it is published.
KINDS = {
    VGG: ("29.weight", "vgg_normalised_conv5_1.t7"),
    DECODER: ("conv3_4.weight", "dec_model.pth"),
    TRANSFORMER: ("attn_adain_4_1.f.weight", "transformer_model.pth"),
    TFPAC: ("sanet_0.f.weight", "patchpalette_95000_iters.pth"),
}

# The authors' names for the layers, in order.
VGG_LAYERS = ("0", "2", "5", "9", "12", "16", "19", "22", "25", "29", "32", "35", "38", "42")
AESPA_DECODER = tuple(f"conv{n}" for n in ("4_1", "3_4", "3_3", "3_2", "3_1", "2_2", "2_1", "1_2", "1_1"))
TFPAC_ENCODER = tuple(f"enc_{n}" for n in ("1.0", "1.2", "2.1", "2.5", "3.1", "3.5", "4.1", "4.4", "4.7", "4.11"))
TFPAC_DECODER = tuple(f"decoder.{n}" for n in (1, 5, 8, 11, 14, 18, 21, 25, 28))

Found = dict[str, tuple[Path, Mapping[str, Tensor]]]  # by kind


def load_authors(path: StrPath) -> StyleModel | None:
    """The model in a weight file or a folder of them, or None if there is nothing of that sort.

    AesPA-Net comes as three files: given one of them, this finds the others beside it.
    """
    path = Path(path)
    found, unreadable = _search(path)
    if TFPAC in found:
        if found.keys() & {DECODER, TRANSFORMER}:
            raise CheckpointError(f"{path} holds both papers' weights. Name the file of the one that you want.")
        return _tfpac(*found[TFPAC])
    if found and path.is_file():
        beside, unreadable = _search(path.parent, skip=tuple(found))
        found |= beside
    if not found and not unreadable:
        return None
    if missing := [f"the {kind} ({KINDS[kind][1]})" for kind in (VGG, DECODER, TRANSFORMER) if kind not in found]:
        if unreadable:
            raise unreadable[0]
        raise CheckpointError(f"AesPA-Net also needs {' and '.join(missing)}. Put all three files in one folder.")
    return _aespa(found)


def save_vgg19(path: StrPath, encoders: StrPath) -> Path:
    found, unreadable = _search(Path(path))
    if VGG not in found:
        raise next(iter(unreadable), CheckpointError(f"There is no VGG-19 at {path}. Name {KINDS[VGG][1]}."))
    encoder, target = Vgg("vgg19", 5), Path(encoders) / "vgg19.safetensors"
    _fill(_encoder_layers(encoder, VGG_LAYERS), *found[VGG])
    with atomic_output(target) as partial:
        partial.write_bytes(save(encoder.state_dict()))
    return target


def _search(path: Path, skip: tuple[str, ...] = ()) -> tuple[Found, list[CheckpointError]]:
    files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
    found: Found = {}
    unreadable = []
    for file in (file for file in files if file.suffix.lower() in SUFFIXES):
        try:
            weights = _read(file)
        except CheckpointError as error:
            unreadable.append(error)
            continue
        for kind in (kind for kind, (key, _) in KINDS.items() if key in weights and kind not in skip):
            if kind in found and kind != VGG:  # people keep the VGG beside its conversion
                raise CheckpointError(f"{found[kind][0]} and {file} are both a {kind}. Move one of them away.")
            if kind not in found or len(weights) > len(found[kind][1]):
                found[kind] = file, weights
    return found, unreadable


def _read(path: Path) -> dict[str, Tensor]:
    stored: Any
    try:
        stored = read_sequential(path) if path.suffix.lower() == ".t7" else torch.load(path, "cpu", weights_only=True)
        stored = stored.get("state_dict", stored)
        return {key.removeprefix("module."): x for key, x in stored.items() if isinstance(x, Tensor)}
    except Exception as error:  # parsing a damaged file can raise anything
        # PyTorch's own message advises switching the safety off.
        unopened = isinstance(error, OSError) and error.filename and error.strerror
        cause = unopened or "it is damaged, or holds more than plain tensors"
        raise CheckpointError(f"Cannot read {path}: {cause}. Download the weights again.") from error


def _encoder_layers(encoder: Vgg, names: tuple[str, ...]) -> dict[str, nn.Module]:
    return dict(zip(names, [encoder.color, *encoder.convs], strict=True))


def _fill(layers: Mapping[str, nn.Module], path: Path, weights: Mapping[str, Tensor]) -> None:
    """Tensors that cannot change a result, such as the bias of a key, have no place here and are left out."""
    for name, layer in layers.items():
        for part, parameter in layer.named_parameters():
            stored = weights.get(f"{name}.{part}")
            if stored is None or stored.shape[:2] != parameter.shape[:2] or stored.numel() != parameter.numel():
                raise CheckpointError(
                    f"{path} has no {name}.{part} of shape {list(parameter.shape)}. Use the authors' own file."
                )
            if not stored.isfinite().all():
                raise CheckpointError(f"{name}.{part} in {path} is not finite. Download the weights again.")
            parameter.data.copy_(stored.reshape(parameter.shape))


def _aespa(found: Found) -> StyleModel:
    model = build_model("aespa", {})
    transformer = {"merge_conv": model.get_submodule("merge")} | {
        f"attn_adain_{level}_1.{name}": model.get_submodule(f"attention{level}.{name}")
        for level in (4, 5)
        for name in "fgh"
    }
    _fill(_encoder_layers(model.encoder, VGG_LAYERS), *found[VGG])
    _fill(_decoder_layers(model, AESPA_DECODER), *found[DECODER])
    _fill(transformer, *found[TRANSFORMER])
    return model


def _tfpac(path: Path, weights: Mapping[str, Tensor]) -> StyleModel:
    model = build_model("tfpac", {"entry": "nearest"})
    layers = {"merge_conv": model.get_submodule("merge")} | {
        f"sanet_{entry}.{theirs}": model.get_submodule(f"blocks.{entry}.{theirs.removesuffix('_conv')}")
        for entry in range(model.config.entries)
        for theirs in ("f", "g", "h", "out_conv")
    }
    _fill(layers | _encoder_layers(model.encoder, TFPAC_ENCODER) | _decoder_layers(model, TFPAC_DECODER), path, weights)
    return model


def _decoder_layers(model: StyleModel, names: tuple[str, ...]) -> dict[str, nn.Module]:
    return dict(zip(names, model.get_submodule("decoder.convs").children(), strict=True))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m training.authors", description="Import the papers' VGG-19.")
    parser.add_argument("vgg", help=f"{KINDS[VGG][1]}, or its conversion to PyTorch")
    parser.add_argument("-o", "--output", required=True, metavar="FOLDER", help="what training's --encoders will name")
    options = parser.parse_args(arguments)
    with plain_errors():
        print(save_vgg19(options.vgg, options.output))


if __name__ == "__main__":
    main()
