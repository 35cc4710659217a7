"""Image files as hospitals have them, and a short way from a folder to a site's data."""

import numpy as np
import pytest
from PIL import Image

from fedwright.api.images import Canvas
from fedwright.api.resources.sites import Data
from fedwright.api.resources.task import Task
from fedwright.common.errors import SiteError
from fedwright.data.dataset import load_site
from fedwright.data.listing import find_images
from fedwright.data.readers.decode import read_frames
from fedwright.data.readers.formats import frames_in, opened
from fedwright.data.synthetic import Scan, scans

CANVAS = Canvas(size=32, channels=1, fit="stretch")
OCT = Task(preset="oct", classes=["normal", "amd"])
CEPH = Task(preset="cephalogram", classes=["I", "II", "III"], anb_standard="isbi")
PATTERN = r"-(\d+)-"


def scan(seed=0):
    """A grey picture of 96 rows and 128 columns that spans 0 to 255, and is no copy of any other seed's."""
    pixels = np.array(Scan("tests", seed % 2, 2, seed, 1).draw())
    pixels[0, :2] = 0, 255
    return pixels


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def open_upright(path):
    with opened(path) as file:
        return next(frames_in(file, None, None)).image


def find(root, task=OCT, **data):
    data = data if data.keys() & {"table", "one_image_per_patient"} else {"patient_pattern": PATTERN} | data
    return find_images(Data(**data), task, root, field="spec.sites[0].data")


def load(root, state, task=OCT, canvas=CANVAS, threads=2, **data):
    return load_site(find(root, task, **data), canvas, site="north", state=state, threads=threads)


def refusal(code, function, *arguments, **options):
    """The message of the error that a call must end in."""
    with pytest.raises(SiteError) as caught:
        function(*arguments, **options)
    assert caught.value.code == code, str(caught.value)
    return str(caught.value)


def save_dicom(path, stored, *, bits=None, photometric="MONOCHROME2", syntax=None, **tags):
    """Write `stored`, one frame or several, as DICOM. `tags` are keywords such as PatientID."""
    from pydicom import Dataset, uid
    from pydicom.encaps import encapsulate

    dataset = Dataset()
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(stored, photometric, bits or 8 * stored.itemsize)
    dataset.update(tags)
    if syntax == uid.JPEGLosslessSV1:
        dataset.PixelData = encapsulate([_lossless_jpeg(stored)])
        dataset["PixelData"].VR = "OB"
        dataset.file_meta.TransferSyntaxUID = syntax
    elif syntax and syntax.is_compressed:
        dataset.compress(syntax)
    elif syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def _lossless_jpeg(pixels):
    """ITU T.81 annex H for 8-bit grey, with the left neighbour as predictor. pydicom has no encoder for it."""
    values = pixels.astype(int)
    predicted = np.column_stack([[128, *values[:-1, 0]], values[:, :-1]])
    bits = ""
    for difference in (values - predicted).ravel().tolist():
        size = abs(difference).bit_length()
        bits += f"{size:04b}" + (f"{(difference - (difference < 0)) % 2**size:0{size}b}" if size else "")
    bits += "1" * (-len(bits) % 8)
    coded = int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\x00")

    def segment(marker, body):
        return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body

    frame = b"\x08" + len(pixels).to_bytes(2) + len(pixels[0]).to_bytes(2) + b"\x01\x01\x11\x00"
    four_bit_codes = bytes([0, 0, 0, 0, 9, *[0] * 12, *range(9)])
    headers = segment(0xC3, frame) + segment(0xC4, four_bit_codes) + segment(0xDA, b"\x01\x01\x00\x01\x00\x00")
    return b"\xff\xd8" + headers + coded + b"\xff\xd9"


def read_image(path, canvas):
    (decoded,) = read_frames(path, canvas)
    return decoded


def write_folders(folder, classes, images, site):
    """Write PNG class folders, with names such as `normal/normal-12-3.png` for patient 12's third scan."""
    for each in scans(len(classes), images, site):
        name = classes[each.label]
        (folder / name).mkdir(parents=True, exist_ok=True)
        each.draw().save(folder / name / f"{name}-{each.patient}-{each.number}.png", compress_level=1)
