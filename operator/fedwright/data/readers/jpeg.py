"""A pydicom plugin for lossless and 12-bit JPEG. It uses libjpeg-turbo, where pydicom's own choice is under the GPL."""

from pydicom import uid
from pydicom.pixels.decoders.base import DecodeRunner, get_decoder

LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_SYNTAXES = (*LOSSY, uid.JPEGLossless, uid.JPEGLosslessSV1)
_NAME = "fedwright"
_SCAN, _END = b"\xff\xda", b"\xff\xd9"


def plugin_for(syntax: str, bits: int) -> str:
    """Named, so that pixels do not depend on which other decoders are installed."""
    if syntax in LOSSY and bits == 8:
        return "pillow"
    if syntax in uid.JPEGLSTransferSyntaxes:
        return "pyjpegls"
    return _NAME if syntax in _SYNTAXES else ""


def is_available(syntax: str) -> bool:
    return syntax in _SYNTAXES


def decode_frame(stream: bytes, runner: DecodeRunner) -> bytes:
    from imagecodecs import jpeg8_decode

    if stream.rfind(_END) <= stream.rfind(_SCAN):  # libjpeg-turbo would make up the rest
        raise ValueError("its JPEG data is cut short")
    # The same colour space on both sides leaves the samples as they are, for pydicom to convert.
    space = "RGB" if runner.samples_per_pixel == 3 else None
    samples = jpeg8_decode(stream, colorspace=space, outcolorspace=space)
    if samples.shape[:2] != (runner.rows, runner.columns):
        raise ValueError("its JPEG data has another size than its header gives")
    runner.set_option("planar_configuration", 0)
    return bytes(samples.astype(f"<u{runner.bits_allocated // 8}").tobytes())


for _syntax in _SYNTAXES:
    get_decoder(_syntax).add_plugin(_NAME, (__name__, "decode_frame"))
