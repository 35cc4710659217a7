"""Taking in the final model and result at a member, and writing the report from them."""

import hashlib

from pydantic import ValidationError
from safetensors import SafetensorError, deserialize

from fedwright.api.messages.launch import SiteLaunch
from fedwright.common.errors import refuse
from fedwright.results.publish import rendered
from fedwright.results.schema import MODEL_FILE, RESULT_FILE, Result
from fedwright.storage.state_volume import Volume


def receive(launch: SiteLaunch, volume: Volume, model: bytes, text: bytes) -> None:
    """The report is made here, so that the hub puts no page of its own on a hospital's volume."""
    if not launch.spec.site(launch.site).member:
        raise refuse("only a member takes results")
    try:
        result = Result.model_validate_json(text, extra="ignore")
        deserialize(model)
    except (ValidationError, SafetensorError) as error:
        raise refuse(f"its results are malformed: {error}") from error
    if result.uid != launch.uid or result.files.get(MODEL_FILE) != hashlib.sha256(model).hexdigest():
        raise refuse("its results are not this experiment's")
    for name, data in ({MODEL_FILE: model} | rendered(result) | {RESULT_FILE: text}).items():
        volume.write(volume.folder / "results" / name, data)
