"""Training TA-cGAN (Kang et al. 2020, sections III.B, III.D and IV.A)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from medmeld.fusion.networks.ta_cgan import label_planes, slice_labels
from medmeld.quality.pairs import spread
from medmeld.system.threads import thread_map
from medmeld.training.patches import Patches, as_tensor, blur
from medmeld.training.recipe import Export, Recipe, Setup
from medmeld.training.slices import Slice, shrink
from medmeld.training.ta_cgan_layers import PATCH, Generator, discriminator

_HIGHEST_RATE = 3e-3
_REAL = 0.9  # The paper calls this target c.
_HALF_SIZE_EVERY = 6  # The paper reduces 6 of its 36 pairs to the PET's 128 x 128.
_VALIDATION_SLICES = 16
_CALIBRATION_PATCHES = 128
_DETAIL_PIXELS = 3.0  # Detail is what a blur of about a PET's resolution takes away.
_INSTANCE_NOISE = 0.01  # Without this noise, exactly black air would give the MRI away.
_DETAIL_GAIN = 4  # This brings detail to about the size of the label planes.


def spectral_loss(fused: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """Equation 4, averaged over the colour channels."""
    return (fused - other).square().mean()


def structural_loss(fused: torch.Tensor, anatomical: torch.Tensor) -> torch.Tensor:
    """Equation 5 with forward differences, averaged over the colour channels."""
    excess = fused - anatomical
    return (excess.diff(dim=2).square().sum() + excess.diff(dim=3).square().sum()) / excess.numel()


class TaCgan(Recipe):
    """The paper's setting: 100 epochs of 100 batches."""

    name = "ta-cgan"
    steps = 10_000
    batch = 10
    width = 32
    rate = 2e-4
    with_labels = True
    patch = PATCH
    # The paper gives no intensity scale. GANs mostly work from -1 to 1, and in 8-bit levels the content losses would
    # leave the adversarial one under 1% of the gradient.
    scale = 2.0
    spectral_weight, structural_weight, adversarial_weight = 1.0, 1.0, 0.5

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        labels = 3 * self.with_labels
        self.generator = Generator(4 + labels, setup.width).to(setup.device)
        self.discriminator = discriminator(3 + labels, setup.width).to(setup.device)
        self.generator_adam, self.discriminator_adam = (
            torch.optim.Adam(network.parameters(), self.rate, (0.5, 0.999), fused=True)
            for network in (self.generator, self.discriminator)
        )
        self.parts = {
            "generator": self.generator,
            "discriminator": self.discriminator,
            "generator_adam": self.generator_adam,
            "discriminator_adam": self.discriminator_adam,
        }
        planes = thread_map(self._planes, _partly_halved(setup.training), "Labelling tissues" * self.with_labels)
        self.patches = Patches(planes, self.patch, setup.device)

    def step(self, index: int) -> dict[str, torch.Tensor]:
        for adam in (self.generator_adam, self.discriminator_adam):
            adam.param_groups[0]["lr"] = self._rate_at(index)
        planes = _recoloured(self.patches.draw(self.setup.batch))
        fused = self.generator(planes)
        real, fake = (self._for_discriminator(image, planes) for image in (planes[:, :1], fused))
        shares = _shares_of_the_adversary(planes)
        verdicts = self._judge(real, fake.detach())
        mistakes = (shares * ((verdicts[0] - _REAL).square() + verdicts[1].square())).sum()
        self.discriminator_adam.zero_grad()
        mistakes.backward()
        self.discriminator_adam.step()

        content = self.content(fused, planes)
        # With its batch's statistics, the generator would spoil some patches to sway the verdict on the others.
        self.discriminator.eval()
        adversarial = (shares * (self._judge(fake)[0] - _REAL).square()).sum()
        self.discriminator.train()
        # The two gradients are taken apart, to show whether the discriminator has any say.
        (from_content,) = torch.autograd.grad(self._weighted(content), fused)
        (from_adversary,) = torch.autograd.grad(self.adversarial_weight * adversarial, fused)
        self.generator_adam.zero_grad()
        fused.backward(from_content + from_adversary)
        self.generator_adam.step()
        share = from_adversary.norm() / (from_adversary.norm() + from_content.norm() + 1e-12)
        return {**content, "adversarial": adversarial, "discriminator": mistakes, "adversarial_share": share}

    def _judge(self, *batches: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """In one batch: given two, the discriminator learns to tell them by their normalisation, and always wins."""
        patches = torch.cat(batches)
        patches[:, :3] += _DETAIL_GAIN * _INSTANCE_NOISE * torch.randn_like(patches[:, :1])
        return self.discriminator(patches).chunk(len(batches))

    def _for_discriminator(self, image: torch.Tensor, planes: torch.Tensor) -> torch.Tensor:
        """The detail of an image's intensity, and the labels. Colour or brightness would give the fusion away."""
        intensity = image.mean(1, keepdim=True)[..., :PATCH, :PATCH]
        detail = _DETAIL_GAIN * (intensity - blur(intensity, _DETAIL_PIXELS))
        return torch.cat([detail.expand(-1, 3, -1, -1), planes[:, 4:, :PATCH, :PATCH]], 1)

    def _weighted(self, content: dict[str, torch.Tensor]) -> torch.Tensor:
        return self.spectral_weight * content["spectral"] + self.structural_weight * content["structural"]

    def _rate_at(self, index: int) -> float:
        """Level for half of the run, then down to zero. A run shorter than the paper's takes longer strides."""
        initial = min(self.rate * max(1, self.steps / self.setup.steps), _HIGHEST_RATE)
        return initial * min(1, 2 * (1 - index / self.setup.steps))

    def content(self, fused: torch.Tensor, planes: torch.Tensor) -> dict[str, torch.Tensor]:
        return {
            "spectral": self.scale**2 * spectral_loss(fused, planes[:, 1:4]),
            "structural": self.scale**2 * structural_loss(fused, planes[:, :1]),
        }

    def validate(self) -> dict[str, float]:
        losses = [self._weighted(self.content(self.generator(planes), planes)) for planes in self._held_out]
        return {"content": torch.stack(losses).mean().item()}

    def show(self, held_out: Slice) -> np.ndarray:
        rows, columns = held_out.anatomical.shape
        return self.generator(self._whole(held_out))[0, :, :rows, :columns].permute(1, 2, 0).cpu().numpy()

    def export(self) -> Export:
        return Export(self.generator, self._held_out[0], PATCH)

    def start_from(self, tensors: Mapping[str, torch.Tensor]) -> None:
        """An export has no discriminator, which therefore starts afresh."""
        self.generator.unfold(tensors, _recoloured(self.patches.draw(_CALIBRATION_PATCHES)))

    @cached_property
    def _held_out(self) -> list[torch.Tensor]:
        return [self._whole(item) for item in spread(self.setup.validation, _VALIDATION_SLICES)]

    def _whole(self, item: Slice) -> torch.Tensor:
        return as_tensor(self._planes(item), self.setup.device, PATCH)

    def _planes(self, item: Slice) -> np.ndarray:
        if not self.with_labels:
            return item.planes
        labels = slice_labels(item.anatomical / np.float32(255), item.weighting)
        return np.concatenate([item.planes, label_planes(labels) * np.uint8(255)])


class TaCganNoLabels(TaCgan):
    name = "ta-cgan-no-labels"
    with_labels = False


class TaCganTuned(TaCgan):
    """Structure counts for much more, but only in the intensity, so that the PET's colours are not smeared."""

    name = "ta-cgan-tuned"
    steps = 3000
    batch = 4
    width = 16
    scale = 255.0
    patch = 2 * PATCH  # The loss now reaches far enough for a small patch's edges to mislead.
    rate = 3e-3
    structural_weight = 32.0

    def content(self, fused: torch.Tensor, planes: torch.Tensor) -> dict[str, torch.Tensor]:
        return {
            "spectral": self.scale**2 * spectral_loss(fused, planes[:, 1:4]),
            "structural": self.scale**2 * structural_loss(fused.mean(1, keepdim=True), planes[:, :1]),
        }


def _shares_of_the_adversary(planes: torch.Tensor) -> torch.Tensor:
    """Each patch's weight. A grey scan has none, as a CT's edges could never pass for an MRI's."""
    other = planes[:, 1:4]
    is_judged = (other.diff(dim=1) != 0).flatten(1).any(1) | (other == 0).flatten(1).all(1)
    return (is_judged / is_judged.sum().clamp(min=1))[:, None]


def _partly_halved(slices: Sequence[Slice]) -> list[Slice]:
    def halved(item: Slice) -> Slice:
        shape = [(length + 1) // 2 for length in item.anatomical.shape]
        return replace(item, anatomical=shrink(item.anatomical, shape), other=shrink(item.other, shape))

    return [item if place % _HALF_SIZE_EVERY else halved(item) for place, item in enumerate(slices, 1)]


def _recoloured(planes: torch.Tensor) -> torch.Tensor:
    """Redraw half of the patches' colour channels from their own three, so that grey and any colour map work."""
    count, device = len(planes), planes.device
    own, drawn = torch.arange(1, 4, device=device), torch.randint(1, 4, (count, 3), device=device)
    channels = torch.where(torch.rand(count, 1, device=device) < 0.5, own, drawn)
    planes[:, 1:4] = planes[torch.arange(count, device=device)[:, None], channels]
    return planes
