import imagecodecs
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space

from medmeld import MedmeldError, load
from tests.io.scanners import enhanced, image, item, ramp, stack, updated, write

ENCODERS = {
    uid.JPEGLosslessSV1: lambda frame: imagecodecs.jpeg8_encode(frame, lossless=True, predictor=1, bitspersample=16),
    uid.JPEGLossless: lambda frame: imagecodecs.jpeg8_encode(frame, lossless=True, predictor=6, bitspersample=16),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda frame: imagecodecs.jpeg2k_encode(frame, codecformat="j2k", reversible=True),
    uid.HTJ2KLossless: lambda frame: imagecodecs.htj2k_encode(frame, reversible=True),
}
COLOURS = np.stack(np.broadcast_arrays(*np.ogrid[40:200:10, 0:240:10], 90), axis=-1).astype(np.uint8)


def encoded(dataset, syntax, frames):
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = encapsulate([bytes(frame) for frame in frames], fragments_per_frame=2)
    dataset["PixelData"].VR = "OB"
    return dataset


def test_each_slice_has_its_own_slope(tmp_path):
    slopes = [0.5, 1, 2.25, 0.001, 300]
    datasets = [updated(one, RescaleSlope=slope) for one, slope in zip(stack(modality="PT"), slopes, strict=True)]
    assert load(write(datasets, tmp_path)).data == pytest.approx(ramp().T * slopes)


@pytest.mark.parametrize(
    ("stored", "slope", "intercept", "dtype"),
    [
        (np.array([0, 4095], np.uint16), 1, -1024, np.int16),
        (np.array([0, 65535], np.uint16), 1, -32768, np.int16),
        (np.array([40000, 65535], np.uint16), 1, -40000, np.float32),
        (np.array([0, 65535], np.uint16), 1, -1024, np.float32),
        (np.array([0, 40000], np.uint16), 1, 0, np.float32),
        (np.array([-2000, 30000], np.int16), 2, 0, np.float32),
        (np.array([0, 0], np.int16), 50000, 0, np.float32),
        (np.array([0, 255], np.uint8), -4, 7, np.int16),
    ],
)
def test_whole_values_stay_compact_but_never_wrap(tmp_path, stored, slope, intercept, dtype):
    volume = load(write(stack(np.tile(stored, (2, 2, 1)), RescaleSlope=slope, RescaleIntercept=intercept), tmp_path))
    assert volume.data.dtype == dtype
    assert volume.data[:, 0, 0].tolist() == [slope * int(value) + intercept for value in stored]


@pytest.mark.parametrize(("signed", "expected"), [(1, [-1, -2048, 5]), (0, [4095, 2048, 5])])
def test_bits_above_those_stored_are_ignored(tmp_path, signed, expected):
    stored = np.tile(np.array([0x0FFF, 0x0800, 0xF005], np.uint16), (2, 2, 1))
    write(stack(stored, BitsStored=12, HighBit=11, PixelRepresentation=signed), tmp_path)
    assert load(tmp_path).data[:, 0, 0].tolist() == expected


def test_monochrome1_is_marked_and_not_inverted(tmp_path):
    volume = load(write(stack(modality="MR", PhotometricInterpretation="MONOCHROME1"), tmp_path))
    assert volume.inverted and np.array_equal(volume.data.T, ramp())


@pytest.mark.parametrize(
    ("vr", "value", "limit", "expected"),
    [
        ("SS", -2000, None, [-1000, -1990, 0, 50]),
        ("US", 63536, None, [-1000, -1990, 0, 50]),
        ("SS", -2000, -1500, [-1000, -1000, 0, 50]),
        ("SS", 0, None, [-2000, -1990, 0, 50]),
    ],
)
def test_padding_becomes_air_but_water_never_does(tmp_path, vr, value, limit, expected):
    datasets = stack(np.tile(np.array([-2000, -1990, 0, 50], np.int16), (2, 2, 1)))
    for dataset in datasets:
        dataset.add_new("PixelPaddingValue", vr, value)
        dataset.add_new("PixelPaddingRangeLimit", vr, limit)
    volume = load(write(datasets, tmp_path))
    assert volume.data[:, 0, 0].tolist() == expected
    assert volume.notes == (f"{4 * expected.count(-1000)} voxels are padding, and count as not measured.",) * bool(
        value
    )


def test_a_slope_that_is_no_number_is_not_taken_for_one(tmp_path):
    with pytest.raises(MedmeldError, match="RescaleSlope is not a number"):
        load(write(stack(RescaleSlope=b"1.2.3"), tmp_path))


def test_floating_point_pixels_lose_their_nans(tmp_path):
    values = ramp().astype(np.float32) / 4
    values[1, 2, 3] = np.nan
    dataset = enhanced(values, [(0, 0, k) for k in range(5)], modality="MR", PixelData=None)
    volume = load(write([updated(dataset, FloatPixelData=values.tobytes(), BitsStored=None)], tmp_path))
    assert np.array_equal(volume.data.T, np.nan_to_num(values))


def test_a_modality_table_is_applied(tmp_path):
    table = item()
    table.add_new("LUTDescriptor", "US", [256, 0, 16])
    table.add_new("LUTData", "US", [value**2 for value in range(256)])
    volume = load(write(stack(ramp().astype(np.uint16), modality="MR", ModalityLUTSequence=[table]), tmp_path))
    assert np.array_equal(volume.data.T, ramp().astype(float) ** 2)


@pytest.mark.parametrize("scale", [1, 257])
def test_a_palette_is_applied(tmp_path, scale):
    palette = np.random.default_rng(0).integers(0, 256, (256, 3), dtype=np.uint16)
    dataset = image(ramp()[4].astype(np.uint8), None, None, modality="OT", PhotometricInterpretation="PALETTE COLOR")
    for name, levels in zip(("Red", "Green", "Blue"), palette.T, strict=True):
        dataset.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(f"{name}PaletteColorLookupTableData", "OW", (levels * scale).tobytes())
    picture = load(write([dataset], tmp_path))
    assert picture.affine is None and np.array_equal(picture.data, palette[ramp()[4]])


def colour_variants():
    ybr = convert_color_space(COLOURS, "RGB", "YBR_FULL")
    yield image(COLOURS), 0
    yield image(COLOURS, PlanarConfiguration=1, PixelData=np.moveaxis(COLOURS, 2, 0).tobytes()), 0
    yield image(ybr, PhotometricInterpretation="YBR_FULL"), 2
    run_length = image(COLOURS)
    run_length.compress(uid.RLELossless, encoding_plugin="pydicom")
    yield run_length, 0
    jpeg = imagecodecs.jpeg8_encode(COLOURS, level=100, subsampling="422")
    yield encoded(image(COLOURS, PhotometricInterpretation="YBR_FULL_422"), uid.JPEGBaseline8Bit, [jpeg]), 6
    wavelet = imagecodecs.jpeg2k_encode(COLOURS, codecformat="j2k", reversible=True, mct=True)
    yield encoded(image(COLOURS, PhotometricInterpretation="YBR_RCT"), uid.JPEG2000Lossless, [wavelet]), 0


@pytest.mark.parametrize(("dataset", "tolerance"), list(colour_variants()))
def test_colour_is_rgb_however_it_is_stored(tmp_path, dataset, tolerance):
    found = load(write([dataset], tmp_path)).data[:, :, 0].swapaxes(0, 1)
    assert np.abs(found.astype(int) - COLOURS).max() <= tolerance


def test_grey_stored_as_rgb_is_grey(tmp_path):
    volume = load(write(stack(np.repeat(ramp().astype(np.uint8)[..., None], 3, axis=3)), tmp_path))
    assert np.array_equal(volume.data.T, ramp()) and volume.units == ""


@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
def test_signed_frames_survive_every_lossless_syntax(tmp_path, syntax):
    values = ramp(3, 40, 50) - 1000
    frames = [ENCODERS[syntax](frame.view(np.uint16)) for frame in values]
    write([encoded(enhanced(values, [(0, 0, k) for k in range(3)]), syntax, frames)], tmp_path)
    assert np.array_equal(load(tmp_path).data.T, values)


@pytest.mark.parametrize("codec", ["JPEG", "JPEG2000"])
def test_frames_that_another_library_compressed_are_read(tmp_path, codec):
    values = ramp(1, 40, 50) - 1000
    sitk.WriteImage(sitk.GetImageFromArray(values), tmp_path / "a.dcm", useCompression=True, compressor=codec)
    assert pydicom.dcmread(tmp_path / "a.dcm").file_meta.TransferSyntaxUID.is_compressed
    # Whether ITK writes a position, which makes this a volume, depends on what it did earlier in the process.
    image = load(tmp_path)
    assert np.array_equal(image.data[..., 0].T if image.is_volume else image.data, values[0])


def test_lossy_twelve_bit_jpeg_is_read(tmp_path):
    values = ramp(1, 40, 50)[0].astype(np.uint16)
    frame = imagecodecs.jpeg8_encode(values, level=100, bitspersample=12)
    write([encoded(image(values, BitsStored=12, HighBit=11), uid.JPEGExtended12Bit, [frame])], tmp_path)
    assert np.abs(load(tmp_path).data[:, :, 0].T - values).max() <= 2


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.RLELossless]
)
def test_the_other_syntaxes_are_read(tmp_path, syntax):
    values = ramp() - 100
    datasets = stack(values.astype(">i2") if syntax == uid.ExplicitVRBigEndian else values)
    for dataset in datasets:
        if syntax.is_compressed:
            dataset.compress(syntax, encoding_plugin="pydicom")
        dataset.file_meta.TransferSyntaxUID = syntax
    assert np.array_equal(load(write(datasets, tmp_path)).data.T, values)


def test_an_unsupported_syntax_is_named_with_a_remedy(tmp_path):
    with pytest.raises(MedmeldError, match=r"MPEG2 Main Profile.*Export it uncompressed"):
        load(write([encoded(image(COLOURS), uid.MPEG2MPML, [b"film"])], tmp_path))


@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
def test_a_frame_that_ends_early_or_has_another_size_is_refused(tmp_path, syntax):
    values = ramp(1, 40, 50)[0].astype(np.uint16)
    for frame in (ENCODERS[syntax](values)[:-30], ENCODERS[syntax](values.T.copy())):
        with pytest.raises(MedmeldError, match="its compressed pixels"):
            load(write([encoded(image(values), syntax, [frame])], tmp_path))


@pytest.mark.parametrize("number", range(1, 10))
def test_the_nine_real_encodings_agree(shared, number):
    volume = load(shared / f"data/volumes/dicom-encodings/{number}.dcm")
    assert (volume.shape, volume.data.sum()) == ((64, 64, 35), 38_036_663)


def test_the_simulated_pet_is_hot_where_it_is_high(shared):
    pet = load(shared / "data/volumes/brain-pet-mri-simulated/pet")
    assert (pet.data[0, 0, 0], pet.data.max(), pet.is_functional) == (0, pytest.approx(3.756, abs=1e-3), True)
