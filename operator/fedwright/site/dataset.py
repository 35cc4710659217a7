"""The data that a site process holds: its own, or for the centralised arm every site's."""

import numpy as np
from numpy.typing import NDArray

from fedwright.api.images import Canvas
from fedwright.api.messages.launch import SiteLaunch
from fedwright.api.planning.plan import plan
from fedwright.common.machine import usable_cpus
from fedwright.data.dataset import SiteData, load_site, survey_site
from fedwright.data.listing import find_images
from fedwright.data.splits.assign import Sample
from fedwright.storage.state_volume import Volume


class SiteDataset:
    """One site's images, found at once and decoded when a run first needs them. It imports no torch."""

    def __init__(self, launch: SiteLaunch) -> None:
        spec, site = launch.spec, launch.spec.site(launch.site)
        field = f"spec.sites[{spec.sites.index(site)}].data"
        self._launch, self._volume = launch, Volume(launch.state, launch.uid)
        self._listing = find_images(site.data, spec.task, launch.data, field=field, confine=launch.confine)
        self.site, self.is_synthetic = launch.site, site.data.synthetic is not None
        self.state = self._volume.dataset(launch.dataset)
        self._decoded: dict[Canvas, SiteData] = {}
        self.targets = self._listing.targets
        self.head = self.targets.head(self._listing.annotated)

    def data(self, canvas: Canvas) -> SiteData:
        if canvas not in self._decoded:
            self._decoded[canvas] = load_site(
                self._listing, canvas, site=self.site, state=self.state, threads=usable_cpus()
            )
        return self._decoded[canvas]

    def survey(self) -> tuple[list[Sample], NDArray[np.uint8]]:
        """What is needed to compare the site with others, before any new patient is dealt."""
        return survey_site(self._listing, self._first_canvas, site=self.site, state=self.state, threads=usable_cpus())

    @property
    def _first_canvas(self) -> Canvas:
        return plan(self._launch.spec, self.head)[0].first.preprocessing.canvas

    def check(self) -> SiteData:
        """Load the data as the first run sees it, and leave what was noticed about it on the state volume."""
        data = self.data(self._first_canvas)
        if data.notes:
            self._volume.write(self._volume.notes_file, "\n".join([*data.notes, ""]).encode(errors="backslashreplace"))
        return data
