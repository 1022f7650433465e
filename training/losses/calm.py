"""Terms that keep a result free of what style losses reward and people dislike: shimmer, frames, speckle, halos."""

import torch
import torch.nn.functional as F
from torch import Tensor

from training.models.ground import box

SENSOR_NOISE = 2.5 / 255
SEAM = 40  # pixels from a picture's edge that are not compared, as its rolled twin has a seam there


def rolled(pictures: Tensor, shifts: Tensor) -> Tensor:
    """`torch.roll` by a row and a column count that stay on the device."""
    for axis in (2, 3):
        length = pictures.shape[axis]
        pictures = pictures.index_select(axis, (torch.arange(length, device=shifts.device) - shifts[axis - 2]) % length)
    return pictures


def twin(photos: Tensor, shifts: Tensor) -> Tensor:
    """The photos with new noise, rolled by about half: the same scene, whose borders now run through its middle."""
    return rolled(photos, shifts) + SENSOR_NOISE * torch.randn_like(photos)


def grain(pictures: Tensor) -> Tensor:
    """How far each pixel is from its neighbours. One pixel smaller on every side."""
    return (pictures[:, :, 1:-1, 1:-1] - F.avg_pool2d(pictures, 3, 1)).abs()


def twin_differences(painted: Tensor, painted_twin: Tensor, shifts: Tensor) -> tuple[Tensor, Tensor]:
    """How much the two differ at all, and how much along whole rows and columns, as a painted frame would."""
    margin = min(SEAM, painted.shape[2] // 4)
    ours, theirs = (x[:, :, margin:-margin, margin:-margin] for x in (painted, rolled(painted_twin, -shifts)))
    changes = (ours - theirs, 2 * (grain(ours) - grain(theirs)))
    lines = [(change.mean(axis).square().mean((1, 2)) + 1e-7).sqrt() for change in changes for axis in (2, 3)]
    return changes[0].abs().mean(), torch.stack(lines).mean()


@torch.no_grad()
def busyness(photos: Tensor) -> Tensor:
    """[B, 1, H / 4, W / 4]: the fine contrast around each place, in levels."""
    brightness = F.avg_pool2d(photos.mean(1, keepdim=True), 2) * 255
    return box(F.avg_pool2d((brightness - box(brightness, 5)).abs(), 2), 5)


def speckle(painted: Tensor, busy: Tensor, allowed: Tensor) -> Tensor:
    """Pixel-sized grain where the photo is smooth, beyond what each picture is `allowed`."""
    smooth = F.interpolate((-busy / 2.5).exp(), painted.shape[2:])[:, :, 1:-1, 1:-1]
    return ((grain(painted) - allowed[:, None, None, None]) * smooth).mean((1, 2, 3)).relu().mean()


def inversion(painted: Tensor, photos: Tensor) -> Tensor:
    """How little the tones agree, near and far. Features alone would as soon have white pupils as black ones."""
    ours, theirs = (F.avg_pool2d(x.mean(1, keepdim=True), 2) for x in (painted, photos))
    near = [x - box(box(x, 5), 5) for x in (ours, theirs)]
    far = [F.avg_pool2d(x, 4) - x.mean((2, 3), keepdim=True) for x in (ours, theirs)]
    return 1 - torch.stack([F.cosine_similarity(a.flatten(1), b.flatten(1)) for a, b in (near, far)]).mean()


def halo(painted: Tensor, photos: Tensor) -> Tensor:
    """Broad slopes where the photo has none. The slopes of marks cancel out, and those of a glow add up."""
    total = painted.new_zeros(())
    for axis in (2, 3):
        ours, theirs = (F.avg_pool2d(x, 4).diff(dim=axis) for x in (painted, photos))
        flat = (-(theirs.abs().mean(1, keepdim=True) * (255 / 4)).square()).exp()
        ours, theirs = (box(box(x * flat, 5), 3).abs().mean(1) for x in (ours, theirs))
        total = total + (ours - 2 * theirs - 0.4 / 255).relu().mean()
    return total
