"""The largest input that is read. Each is checked from headers, before any voxel."""

from medmeld.core.errors import MedmeldError

# A whole-body CT of 512 x 512 x 2,000 has a quarter as many.
MAX_VOXELS = 2**31
MAX_PIXELS = 2**26
MAX_FILES = 200_000
# The finest atlases have 2,000.
MAX_REGIONS = 10_000
# Widespread disease has a few hundred.
MAX_COMPARED_SPOTS = 5_000
MAX_ARCHIVE_BYTES = 64 * 10**9


def require_within(count: int, limit: int, what: str, remedy: str) -> None:
    """Refuse more than `limit` of `what`."""
    if count > limit:
        raise MedmeldError(f"It has {count:,} {what}, and medmeld reads at most {limit:,}. {remedy}")


def require_few_voxels(count: int) -> None:
    require_within(count, MAX_VOXELS, "voxels", "Crop it or reduce its resolution.")


def require_few_regions(count: int) -> None:
    require_within(count, MAX_REGIONS, "regions", "Keep those that you need.")
