"""Generated scans that look like retinal OCT. They show no patient and mean nothing clinically."""

import zlib
from dataclasses import dataclass

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 128, 96
SCANS_PER_PATIENT = 4
# From the inner surface to the choroid: each boundary's height above the pigment epithelium, as a share of the
# retina's thickness, and the brightness below it.
_LAYERS = ((1.0, 0.72), (0.88, 0.42), (0.66, 0.26), (0.54, 0.46), (0.44, 0.16), (0.12, 0.92), (0.0, 0.36))


@dataclass(frozen=True, slots=True)
class Scan:
    site: str
    label: int
    classes: int
    patient: int
    number: int

    def draw(self) -> Image.Image:
        """The site sets the scanner's look, the patient the retina's shape, and the class the size of its drusen."""
        seed = zlib.crc32(self.site.encode())
        scanner, eye = np.random.default_rng([seed]), np.random.default_rng([seed, self.patient, 1])
        scan = np.random.default_rng([seed, self.patient, 2, self.number])
        gain, floor, gamma, speckle = scanner.uniform((0.75, 0.03, 0.8, 0.18), (1.05, 0.12, 1.25, 0.34))
        depth, thickness, bend, tilt = eye.uniform((0.6, 0.28, -0.1, -0.07), (0.72, 0.38, 0.03, 0.07))
        x, y = np.linspace(-1, 1, WIDTH), np.linspace(0, 1, HEIGHT, dtype=np.float32)[:, None]
        base = depth + scan.uniform(-0.04, 0.04) + bend * x**2 + (tilt + scan.uniform(-0.03, 0.03)) * x
        pit = scan.uniform(0.1, 0.5) * np.exp(-(((x - scan.uniform(-0.2, 0.2)) / 0.22) ** 2))
        drusen = np.zeros(WIDTH)
        if self.label:
            severity = self.label / (self.classes - 1)
            for _ in range(1 + round(2 * severity) + scan.integers(2)):
                centre, width, height = scan.uniform((-0.8, 0.06, 0.5), (0.8, 0.13, 1.2))
                bump = height * (0.04 + 0.07 * severity) * np.exp(-(((x - centre) / width) ** 2))
                drusen = np.maximum(drusen, bump)
        image, above = np.zeros((HEIGHT, WIDTH), np.float32), 0.0
        for share, brightness in _LAYERS:
            edge = base - thickness * share * (1 - pit * share) - drusen * (1 - share) ** 2
            image += (brightness - above) * np.clip((y - edge.astype(np.float32)) * HEIGHT / 1.5 + 0.5, 0, 1)
            above = brightness
        image *= np.exp(-np.maximum(y - base, 0) * 7)
        image = (floor + gain * image**gamma) * (1 + speckle * scan.standard_normal(image.shape, np.float32))
        return Image.fromarray((np.clip(image, 0, 1) * 255).astype(np.uint8))


def scans(classes: int, images: int, site: str) -> list[Scan]:
    """A site's scans. Patients take the classes in turn, and asking for more scans only adds to the end."""
    places = (divmod(index, SCANS_PER_PATIENT) for index in range(images))
    return [Scan(site, patient % classes, classes, patient + 1, number + 1) for patient, number in places]
