"""meld's network. It draws no pixels: it only sets how strongly each band of each source comes through."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from medmeld.display.colour_maps import LUMA_WEIGHTS

MULTIPLE = 16
# The least gain of the anatomical and of the other source in each band of detail, from the finest.
LEAST_GAINS = ((0.2, 0.25), (0.3, 0.35), (0.2, 0.22))
# The least share of the other source's chroma that survives, however bright or dark the anatomy.
LEAST_CHROMA = 0.3
_DIMMED_BASE = 0.71  # Flat tissue under colour has this gain, which leaves room for a hot spot on white.
# A colour's brightness covers the anatomy with the first opacity when it is dim, and with the second when it is white.
_OPACITIES = (0.45, 0.97)
_COARSE_OFFSET = 0.35  # A colour is already in the base, so its coarse gain is less by this.
# How far the base rises wherever a grey or a coloured source shows anything, and the level that gives half of that.
_GREY_RISE, _COLOUR_RISE = (0.18, 0.1), (0.07, 0.03)
# Where a grey source is white, the base moves this share of the way to this level.
_BONE_SHARE, _BONE_LEVEL = 0.9, 0.95
# There the result rises above this level only at this slope, so that the anatomy's detail in bone is not clipped.
_SHOULDER, _SHOULDER_SLOPE = 0.82, 0.4
_FIRST_LOGITS = (2.5, -0.5)  # Training starts from nearly all of the anatomy and some of the other.
# The fine band has a gain for each of the four pixels that a place in the first layer stands for.
_GAINS_PER_PLACE = (4, 1, 1)


def luma(rgb: Tensor) -> Tensor:
    red, green, blue = LUMA_WEIGHTS.tolist()
    return red * rgb[:, :1] + green * rgb[:, 1:2] + blue * rgb[:, 2:]


def with_flag(planes: Tensor, is_colour: Tensor | bool) -> Tensor:
    """The network's input, from the four planes of the sources."""
    return torch.cat([planes, torch.ones_like(planes[:, :1]) * is_colour], 1)


def split_bands(images: Tensor) -> list[Tensor]:
    """The fine band, and at half the size the medium band, the coarse band and the smooth base."""
    half = _shrink(images)
    quarter = _shrink(half)
    blurred, base = _enlarge(quarter, 2), _enlarge(_enlarge(_shrink(_shrink(quarter)), 4), 2)
    return [images - _enlarge(half, 2), half - blurred, blurred - base, base]


class MeldNetwork(nn.Module):
    """From `(slices, 5, rows, columns)` to the fused RGB.

    The planes are the anatomy, the other source as RGB, and ones if that source is in colour, else zeros.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [width * level for level in (1, 2, 3, 4)]
        self.encoders = nn.ModuleList(
            nn.Sequential(_convolution(before, after, 4 if level == 0 else 3, stride=2), _convolution(after, after))
            for level, (before, after) in enumerate(zip([8, *widths], widths, strict=False))
        )
        self.lifts = nn.ModuleList(nn.Conv2d(widths[level + 1], widths[level], 1) for level in range(3))
        self.decoders = nn.ModuleList(_convolution(width, width) for width in widths[:3])
        for module in self.modules():
            if isinstance(module, nn.Conv2d) and module.bias is not None:
                nn.init.kaiming_normal_(module.weight, a=0.5)
                nn.init.zeros_(module.bias)
        self.mapped_cue = nn.Parameter(torch.zeros(width, 1, 1))  # A coloured source adds it to the first layer.
        self.heads = nn.ModuleList(nn.Conv2d(width, 2 * count, 1) for count in _GAINS_PER_PLACE)
        for parameter in self.heads.parameters():
            nn.init.normal_(parameter, std=0.01)

    def forward(self, planes: Tensor) -> Tensor:
        rgb, is_colour = planes[:, 1:4], planes[:, 4:, :1, :1]
        other = luma(rgb)
        chroma = rgb - other
        red, green, blue = chroma.split(1, dim=1)
        above, below = red.maximum(green).maximum(blue), -red.minimum(green).minimum(blue)
        sources, reaches = torch.cat([planes[:, :1], other], 1), torch.cat([above, below], 1)
        wanted = self.brightness(sources, reaches, red, is_colour)
        brightness = torch.minimum(torch.maximum(wanted, LEAST_CHROMA * below), 1 - LEAST_CHROMA * above)
        if self.training:
            # Leaves the value as it is, but lets the losses reach the gains of a clipped pixel.
            brightness = brightness + 0.1 * (wanted - brightness - (wanted - brightness).detach())
        # Chroma is only ever scaled down, as far as the gamut needs, so hue is exactly the source's.
        room = torch.minimum((brightness + 1e-5) / (below + 1e-5), (1 - brightness + 1e-5) / (above + 1e-5))
        return brightness + room.clamp(max=1) * chroma

    def brightness(self, sources: Tensor, reaches: Tensor, red: Tensor, is_colour: Tensor) -> Tensor:
        """The fused luma before clipping.

        `reaches` are how far the other source's channels lie above and below its luma, and `red` how far its red does.
        """
        fine, medium, coarse, base = split_bands(sources)
        wide = _enlarge(2 * (12 * (medium + coarse)).tanh(), 2)
        gains = self._gains(torch.cat([2 * sources - 1, 12 * fine, wide, 2 * reaches], 1), is_colour)
        coloured = _under_colour(coarse, base, gains[2], functional.avg_pool2d(red, 2).relu())
        smooth = torch.lerp(_in_grey(coarse, base, gains[2]), coloured, is_colour) + _summed(gains[1] * medium)
        fused = _enlarge(smooth, 2) + _summed(gains[0] * fine)
        return fused - (1 - is_colour) * (1 - _SHOULDER_SLOPE) * sources[:, 1:].square() * (fused - _SHOULDER).relu()

    def _gains(self, features: Tensor, is_colour: Tensor) -> list[Tensor]:
        """For each band, both sources' gains on its grid."""
        # Only training uses bfloat16, and only on a processor that has it, for speed.
        is_quick = self.training and features.is_cpu and torch.cpu._is_avx512_bf16_supported()
        with torch.autocast("cpu", enabled=is_quick):
            first = self.encoders[0](features.contiguous(memory_format=torch.channels_last) if is_quick else features)
            # As a convolution, since a broadcast sum would take ONNX Runtime out of its blocked layout and back.
            flags = is_colour.expand(-1, -1, features.shape[2] // 2, features.shape[3] // 2)
            levels = [first + functional.conv2d(flags, self.mapped_cue[:, None])]
            for level in (1, 2, 3):
                levels.append(self.encoders[level](levels[-1]))
            for level in (2, 1, 0):
                coarser = functional.interpolate(self.lifts[level](levels[level + 1]), scale_factor=2)
                levels[level] = self.decoders[level](levels[level] + coarser)
            # The heads run as one, since each would be padded to 16 channels.
            weights, biases = zip(*((head.weight, head.bias) for head in self.heads), strict=True)
            logits = functional.conv2d(levels[0], torch.cat(weights), torch.cat(biases))
        start = features.new_tensor(_per_gain([_FIRST_LOGITS] * len(LEAST_GAINS)))[:, None, None]
        least = features.new_tensor(_per_gain(LEAST_GAINS))[:, None, None]
        gains = least + (1 - least) * (2 * logits.float().contiguous() + start).sigmoid()
        fine, medium, coarse = gains.split([2 * count for count in _GAINS_PER_PLACE], dim=1)
        return [_shuffled(fine), medium, coarse]


def _shuffled(images: Tensor) -> Tensor:
    """`pixel_shuffle` by 2, in a form that ONNX Runtime runs at least twice as fast."""
    channels = images.shape[1]
    places = torch.eye(channels, device=images.device).view(channels, -1, 2, 2)
    return functional.conv_transpose2d(images, places, stride=2)


def _per_gain(bands: Sequence[tuple[float, float]]) -> list[float]:
    """A value for each band and source, as one for each of the heads' channels."""
    counted = zip(bands, _GAINS_PER_PLACE, strict=True)
    return [value for both, count in counted for value in both for _ in range(count)]


def _in_grey(coarse: Tensor, base: Tensor, gains: Tensor) -> Tensor:
    """The two widest bands. The base has little of the other source's middle levels, where CT runs against T1."""
    anatomy, level = base.split(1, dim=1)
    anatomy = anatomy + _rise(level, *_GREY_RISE) * (1 - anatomy * anatomy.square())
    return anatomy + _BONE_SHARE * (_BONE_LEVEL - anatomy) * (level * level.square()).square() + _summed(gains * coarse)


def _under_colour(coarse: Tensor, base: Tensor, gains: Tensor, red: Tensor) -> Tensor:
    """The two widest bands. The rule is fixed where both are flat, so equal uptake on equal tissue looks equal."""
    anatomy, uptake = (coarse + base).split(1, dim=1)
    anatomy = _DIMMED_BASE * anatomy + _rise(uptake, *_COLOUR_RISE)
    clear = 1 - uptake * (_OPACITIES[0] + (_OPACITIES[1] - _OPACITIES[0]) * uptake)
    # Warm colours mean uptake in every usual palette. Brighter anatomy gives way to them, or red would turn pink.
    laid_over = 1 - clear * (1 - anatomy) - red * (anatomy - uptake).relu()
    # The hotter a place, the less say the network has, or dark anatomy could turn yellow to khaki.
    offsets = torch.cat([_DIMMED_BASE * clear, torch.full_like(clear, _COARSE_OFFSET)], 1)
    return laid_over + clear * _summed((gains - offsets) * coarse)


def _rise(level: Tensor, most: float, half_at: float) -> Tensor:
    return most * level / (level + half_at)


def _summed(both: Tensor) -> Tensor:
    return both[:, :1] + both[:, 1:]


def _convolution(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, size, stride, padding=1), nn.ReLU())


def _shrink(images: Tensor) -> Tensor:
    return functional.avg_pool2d(functional.pad(images, (1, 1, 1, 1), mode="replicate"), 4, stride=2)


def _enlarge(images: Tensor, factor: int) -> Tensor:
    return functional.interpolate(images, scale_factor=factor, mode="bilinear")
