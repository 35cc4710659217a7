"""A site in an experiment: its data, its state and where it runs."""

from typing import Annotated

from pydantic import Field

from fedwright.api.base import DnsLabel, Document, ObjectName
from fedwright.api.resources.placement import SitePlacement
from fedwright.api.resources.task import SPECS, with_fields
from fedwright.api.resources.training import SiteTraining

Path = Annotated[str, Field(min_length=1, max_length=1024)]
ColumnName = Annotated[str, Field(max_length=256)]


class Synthetic(Document):
    """Generated scans for trying fedwright out. They show no patient and mean nothing clinically."""

    images: int = Field(240, ge=40, le=100_000)
    """How many scans to generate."""


class SplitShares(Document):
    """The shares of a site's patients that are held out. The rest are trained on."""

    validation: float = Field(0.15, gt=0, lt=1)
    """The share that chooses the best round."""
    test: float = Field(0.15, gt=0, lt=1)
    """The share that tests the chosen model, once."""


class Slices(Document):
    """A range of frames, counted from 1, with both ends included."""

    first: int = Field(1, ge=1, le=100_000)
    """The first frame to use."""
    last: int | None = Field(None, ge=1, le=100_000)
    """The last frame to use. By default, the file's last."""


class Columns(Document):
    """The table's own names for its columns. `""` says that it has no such column."""

    image: ColumnName | None = None
    """The column that names each image's file."""
    label: ColumnName | None = None
    """The column of labels."""
    patient: ColumnName | None = None
    """The column of patient ids."""
    split: ColumnName | None = None
    """The column that says `train`, `validation` or `test`."""


@with_fields(fields for spec in SPECS for fields in spec.data_fields)
class Data(Document):
    """A site's images: class folders, a label table, or synthetic scans."""

    dataset: DnsLabel | None = None
    """At a member, the data set that its hospital offers under this name. The hospital decides all other fields."""
    claim_name: ObjectName | None = None
    """The PersistentVolumeClaim that holds the images. It is mounted read-only. Ignored by `fedwright run`."""
    path: Path | None = None
    """The data folder: in a cluster below the claim's root (the default), locally absolute or relative to the YAML
    file. Without `table`, it holds one folder per class."""
    table: Path | None = None
    """A label table below `path`, with a row for each image: its file, what is to be predicted, and optionally
    its patient and split."""
    columns: Columns = Columns()
    """Which column of `table` is which. Usual names, such as `filename`, `diagnosis` and `Patient ID`, need none."""
    image_folder: Path | None = None
    """The folder below `path` that holds the table's images. Needed only where several folders hold their names."""
    patient_pattern: Annotated[str, Field(min_length=1, max_length=256)] | None = None
    """A regular expression, searched in each image's path below `path`. Its first group is the patient."""
    one_image_per_patient: bool = False
    """Declares that no two images show the same patient. Needed when nothing else names the patients."""
    split: SplitShares = SplitShares()
    """How new patients are dealt, unless the table has a `split` column."""
    split_seed: int = Field(0, ge=0, lt=2**31)
    """Seeds the deal. A patient who has a split keeps it, whatever the seed."""
    slices: Slices | None = None
    """Which frames to use of each multi-frame DICOM or TIFF file, such as an OCT volume. By default, all."""
    opt_out: Path | None = None
    """A text, CSV or .xlsx file below `path` that lists the patients to leave out. It is read at every start."""
    opt_out_ids_differ: bool = False
    """Declares that the opt-out list rightly holds ids of another form than the data's. Otherwise that is an error."""
    min_count: int | None = Field(None, ge=0, le=1000)
    """The counts of a class stay at the site if a split has fewer patients of it than this. By default all counts
    are sent, except at a member, where it is 5."""
    synthetic: Synthetic | None = None
    """Generates scans instead of reading any."""


class State(Document):
    """A site's writable volume: split assignments, private state and error details."""

    claim_name: ObjectName | None = None
    """An existing claim. By default the operator makes one per site name, and never deletes it."""


class Site(SitePlacement):
    """One hospital."""

    name: DnsLabel
    """The site's name in status and in the report."""
    member: DnsLabel | None = None
    """The FederatedMember whose own cluster runs this site, once that hospital has approved."""
    data: Data
    """The site's images."""
    gpus: int = Field(0, ge=0, le=1)
    """`1` asks for an `nvidia.com/gpu`, or one `gpuResource`, and the site fails without one. `fedwright run` goes by
    `--device` instead."""
    state: State = State()
    """The site's writable volume. Ignored by `fedwright run`."""
    training: SiteTraining = SiteTraining()
    """Settings that differ from `spec.training` at this site."""
    share_local_model: bool = False
    """Lets a study send this site's local baseline to the other sites, to be tested there."""
