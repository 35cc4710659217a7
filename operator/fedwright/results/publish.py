"""Storing a finished experiment, and reading it back."""

import codecs
from contextlib import suppress

from pydantic import BaseModel, ValidationError

from fedwright.api.resources.promotion import Verdict
from fedwright.common.errors import InputError
from fedwright.results.schema import FORMAT, MODEL_FILE, RESULT_FILE, SKIPPED_FILE, Comparison, Result
from fedwright.storage import Storage


class _Versioned(BaseModel):
    format: int


class _Skipped(_Versioned):
    verdict: Verdict


def publish(storage: Storage, result: Result, model: bytes) -> Result:
    """Store the model, the report and then `result.json`, whose presence says that the others are whole.

    A result is never replaced: if another server stored one first, that is the experiment's.
    """
    if stored := read_result(storage):
        return stored
    files = {MODEL_FILE: storage.put_verified(MODEL_FILE, model)}
    result = result.model_copy(update={"comparisons": _comparisons(result), "files": files})
    files = files | {name: storage.put_verified(name, data) for name, data in rendered(result).items()}
    result = result.model_copy(update={"files": files})
    storage.put_verified(RESULT_FILE, result.model_dump_json().encode())
    return result


def publish_skip(storage: Storage, verdict: Verdict) -> Verdict:
    """So that a server that is restarted does not wait for the sites, which have gone home."""
    storage.put_verified(SKIPPED_FILE, _Skipped(format=1, verdict=verdict).model_dump_json().encode())
    return verdict


def read_skip(storage: Storage) -> Verdict | None:
    with suppress(ValidationError):
        return _Skipped.model_validate_json(storage.get(SKIPPED_FILE) or b"").verdict
    return None


def rendered(result: Result) -> dict[str, bytes]:
    """`report.html`, `metrics.csv` and `figures/*.svg`. A published result gives the same bytes again."""
    from fedwright.results.metrics_csv import metrics_csv
    from fedwright.results.report.page import report_files

    return report_files(result) | {"metrics.csv": metrics_csv(result)}


def read_result(storage: Storage) -> Result | None:
    """The stored result, or None if the experiment has not finished."""
    data = storage.get(RESULT_FILE)
    if data is None:
        return None
    data = data.removeprefix(codecs.BOM_UTF8)
    where = f"{storage.url}/{RESULT_FILE}"
    try:
        found = _Versioned.model_validate_json(data).format
        if found > FORMAT:
            raise InputError(
                f"{where} has format {found}, and this release reads format {FORMAT}; upgrade fedwright",
                reason="ResultTooNew",
            )
        # A later release may add fields to a format.
        return Result.model_validate_json(data, extra="ignore", context={"extra": "ignore"})
    except ValidationError as error:
        first = error.errors()[0]
        fault = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise InputError(
            f"{where} is damaged or is no fedwright result ({fault}); restore it from a copy, or run the experiment "
            "again in another folder",
            reason="ResultDamaged",
        ) from None


def _comparisons(result: Result) -> list[Comparison]:
    if len(result.runs) == 1:  # spares a plain run the import of SciPy
        return []
    from fedwright.results.comparisons import compare

    return compare(result)
