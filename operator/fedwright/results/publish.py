"""Storing a finished experiment, and reading it back."""

from pydantic import BaseModel, ValidationError

from fedwright.errors import InputError
from fedwright.results.schema import Result
from fedwright.storage import Storage

RESULT = "result.json"
MODEL = "model.safetensors"
REPORT = "report.html"
FORMAT = 1


class _Versioned(BaseModel):
    format: int


def publish(storage: Storage, result: Result, model: bytes) -> Result:
    """Store the model, the report and then `result.json`, whose presence says that the others are whole."""
    files = {MODEL: model, **rendered(result)}
    storage.delete([RESULT])  # an earlier one must not vouch for files that are about to change
    result = result.model_copy(update={"files": {name: storage.put_verified(name, files[name]) for name in files}})
    storage.put_verified(RESULT, result.model_dump_json().encode())
    return result


def rendered(result: Result) -> dict[str, bytes]:
    """`report.html`, `metrics.csv` and `figures/*.svg`."""
    from html import escape

    rows = "".join(
        f"<li>{escape(site)}: AUC {metrics.auc}, accuracy {metrics.accuracy}</li>"
        for run in result.runs
        for site, metrics in run.test.sites.items()
    )
    title = escape(result.name) + (" (synthetic scans)" if result.synthetic else "")
    return {REPORT: f"<!doctype html><title>{title}</title><h1>{title}</h1><ul>{rows}</ul>".encode()}


def read_result(storage: Storage) -> Result | None:
    """The stored result, or None if the experiment has not finished."""
    data = storage.get(RESULT)
    if data is None:
        return None
    where = f"{storage.url}/{RESULT}"
    try:
        found = _Versioned.model_validate_json(data).format
        if found > FORMAT:
            raise InputError(
                f"{where} has format {found}, and this release reads format {FORMAT}; upgrade fedwright",
                reason="ResultTooNew",
            )
        # A later release may add fields to a format.
        return Result.model_validate_json(data, extra="ignore")
    except ValidationError as error:
        first = error.errors()[0]
        fault = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise InputError(
            f"{where} is damaged or is no fedwright result ({fault}); restore it from a copy, or run the experiment "
            "again in another folder",
            reason="ResultDamaged",
        ) from None
