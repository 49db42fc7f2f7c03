"""The generator and the discriminator of TA-cGAN (Kang et al. 2020, section III.C)."""

from collections.abc import Mapping
from itertools import pairwise

import torch
from torch import nn

PATCH = 64  # Six halvings leave one pixel of it.
_GROWTH = (1, 2, 4, 4, 4, 4)
_EPSILON = 1e-5  # PyTorch's batch normalisation adds this to the variance.


def _block(convolution: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), nn.LeakyReLU(0.2))


def _down(inputs: int, outputs: int) -> nn.Sequential:
    return _block(nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False))


def _up(inputs: int, outputs: int) -> nn.Sequential:
    return _block(nn.ConvTranspose2d(inputs, outputs, 3, 2, 1, 1, bias=False))


class Generator(nn.Module):
    """A U-Net of six strided layers down and six up, from the MRI, the PET's RGB and any label planes to RGB."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        widths = [width * growth for growth in _GROWTH]
        self.down = nn.ModuleList(_down(*sizes) for sizes in pairwise([channels, *widths]))
        rising = [widths[-1], *(2 * size for size in widths[-2:0:-1])]
        self.up = nn.ModuleList(_up(*sizes) for sizes in zip(rising, widths[-2::-1], strict=True))
        # The last layer's 1 x 1 filters give each of four finer pixels its own value, and see the input too.
        self.last = nn.Sequential(nn.Conv2d(2 * width, 12, 1), nn.PixelShuffle(2))
        self.skip = nn.Conv2d(channels, 3, 1, bias=False)
        with torch.no_grad():
            # Patches never reach these taps, which would otherwise add their random start to whole slices.
            for weight in (next(self.down[-1].parameters()), next(self.up[0].parameters())):
                weight[:, :, 0] = weight[:, :, :, 0] = 0
            # At the paper's learning rate the skip could move only a little, so training starts from the blend.
            for parameter in (*self.last.parameters(), self.skip.weight):
                parameter.zero_()
            self.skip.weight[:, 0] = 0.5
            self.skip.weight[:, 1:4, 0, 0] = torch.eye(3) / 2

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        features, skips = planes, []
        for layer in self.down:
            features = layer(features)
            skips.append(features)
        for layer, skipped in zip(self.up, skips[-2::-1], strict=True):
            features = torch.cat([layer(features), skipped], 1)
        return self.last(features) + self.skip(planes)

    @torch.no_grad()
    def unfold(self, tensors: Mapping[str, torch.Tensor], planes: torch.Tensor) -> None:
        """Take on an export's tensors, in which each normalisation is folded into its convolution.

        Each is made anew from the statistics of `planes`, so as to do no more than add the folded bias.
        """
        for name, parameter in self.named_parameters():
            if not (name.startswith(("down", "up")) and parameter.ndim == 1):
                parameter.copy_(tensors[name].reshape(parameter.shape))
        biases: dict[nn.Module, torch.Tensor] = {
            block[1]: tensors[f"{name}.0.weight_bias"].to(planes.device)
            for name, block in self.named_modules()
            if isinstance(block, nn.Sequential) and isinstance(block[1], nn.BatchNorm2d)
        }

        def make_anew(norm: nn.Module, inputs: tuple[torch.Tensor]) -> None:
            variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
            new = {"running_mean": mean, "running_var": variance, "weight": (variance + _EPSILON).sqrt()}
            norm.load_state_dict({**new, "bias": mean + biases[norm]}, strict=False)

        hooks = [norm.register_forward_pre_hook(make_anew) for norm in biases]
        self.eval()(planes)
        self.train()
        for hook in hooks:
            hook.remove()


def discriminator(channels: int, width: int) -> nn.Sequential:
    """Five strided layers and a linear one: the probability that a patch's detail is the MRI's."""
    widths = [width * growth for growth in _GROWTH[:5]]
    layers = (_down(*sizes) for sizes in pairwise([channels, *widths]))
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(widths[-1] * (PATCH // 2**5) ** 2, 1), nn.Sigmoid())
