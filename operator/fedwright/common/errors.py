"""The errors that users see, and the fixed codes that may leave a site."""

from dataclasses import dataclass
from enum import StrEnum

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2


class FedwrightError(Exception):
    """The run failed. The message names the cause and the next step; `reason` goes into status."""

    exit_status = EXIT_FAILED
    site: str | None = None

    def __init__(self, message: str, *, reason: str = "RunFailed") -> None:
        super().__init__(message)
        self.reason = reason


class InputError(FedwrightError):
    """The user's input is wrong, so trying again unchanged cannot help."""

    exit_status = EXIT_BAD_INPUT

    def __init__(self, message: str, *, reason: str = "InvalidSpec") -> None:
        super().__init__(message, reason=reason)


@dataclass(frozen=True)
class Problem:
    """What holds an experiment or a request up, as its status gives it."""

    reason: str
    message: str
    final: bool = False
    """Whether it ends the experiment. Any other clears by itself once its cause is fixed."""


class SiteCode(StrEnum):
    """All that the hub learns about a failure at a site."""

    DATA_MISSING = "DataMissing"
    DATA_DENIED = "DataDenied"
    TABLE_INVALID = "TableInvalid"
    UNKNOWN_LABEL = "UnknownLabel"
    EMPTY_CLASS = "EmptyClass"
    PATIENTS_UNKNOWN = "PatientsUnknown"
    SPLIT_INVALID = "SplitInvalid"
    UNREADABLE_IMAGES = "UnreadableImages"
    LANDMARKS_INVALID = "LandmarksInvalid"
    OPT_OUT_INVALID = "OptOutInvalid"
    BUDGET_SPENT = "PrivacyBudgetSpent"
    GPU_MISSING = "GpuMissing"
    OUT_OF_MEMORY = "OutOfMemory"
    STATE_UNWRITABLE = "StateUnwritable"
    STATE_LOST = "StateLost"
    MODEL_UNAVAILABLE = "ModelUnavailable"
    DIVERGED = "Diverged"
    MESSAGE_REFUSED = "MessageRefused"
    PROTOCOL_MISMATCH = "ProtocolMismatch"
    INTERNAL = "SiteCrashed"

    @property
    def advice(self) -> str:
        """What went wrong and what to do, in words that name nothing of the site's data."""
        return _INPUT_ADVICE.get(self) or _FAULT_ADVICE[self]

    @property
    def is_bad_input(self) -> bool:
        return self in _INPUT_ADVICE


_INPUT_ADVICE = {
    SiteCode.DATA_MISSING: "its data folder or table is missing or empty; check data.path and data.table",
    SiteCode.DATA_DENIED: (
        "its user has no permission to read its data; open the files to that user, or add their group to "
        "supplementalGroups in the chart's runtime.podSecurityContext"
    ),
    SiteCode.TABLE_INVALID: "its label table cannot be read; check data.table and the table's columns",
    SiteCode.UNKNOWN_LABEL: "it has a label that is not in task.classes; map it in data.labelMap",
    SiteCode.EMPTY_CLASS: "one of its class folders holds no usable image; add images or remove the folder",
    SiteCode.PATIENTS_UNKNOWN: "the patient of an image is unknown; check data.patientPattern or the patient column",
    SiteCode.SPLIT_INVALID: "its patients cannot be split for training, validation and testing; check data.split",
    SiteCode.UNREADABLE_IMAGES: "too many of its images cannot be read; repair or remove them",
    SiteCode.LANDMARKS_INVALID: "its landmarks cannot be used; check the table, task.anbStandard and data.facing",
    SiteCode.OPT_OUT_INVALID: "its opt-out list is missing, unreadable or does not fit its data; check data.optOut",
    SiteCode.BUDGET_SPENT: (
        "its data set's privacy budget does not cover this; set privacy.differential, with less epsilon or delta"
    ),
}
_FAULT_ADVICE = {
    SiteCode.GPU_MISSING: "it asked for a GPU and has none that works; check the node's NVIDIA driver, or set gpus: 0",
    SiteCode.OUT_OF_MEMORY: "its device ran out of memory; lower training.batchSize or task.imageSize",
    SiteCode.STATE_UNWRITABLE: "its state volume cannot be written; check the volume's free space and permissions",
    SiteCode.STATE_LOST: "its stored state is missing or damaged; restore the state volume or start a new experiment",
    SiteCode.MODEL_UNAVAILABLE: (
        "it cannot build the model, or train it with differential privacy; install its package or choose another"
    ),
    SiteCode.DIVERGED: "its model's outputs became NaN or infinite; lower training.optimizer.learningRate",
    SiteCode.MESSAGE_REFUSED: "it refused a message that is outside its copy of the spec",
    SiteCode.PROTOCOL_MISMATCH: "it speaks another protocol version than the server; upgrade the older of the two",
    SiteCode.INTERNAL: "it met an unexpected error",
}


class SiteError(FedwrightError):
    """A failure at a site. Only `code` leaves it: the message may name a patient."""

    def __init__(self, code: SiteCode, detail: str) -> None:
        super().__init__(detail, reason=code.value)
        self.code = code
        self.exit_status = EXIT_BAD_INPUT if code.is_bad_input else EXIT_FAILED


def refuse(why: str) -> SiteError:
    """For a message that a site's own copy of the spec does not call for."""
    return SiteError(SiteCode.MESSAGE_REFUSED, f"refused a message from the server: {why}")
