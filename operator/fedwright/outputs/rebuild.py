"""Making the report again from `result.json`."""

import json
from pathlib import Path

from fedwright.common.errors import InputError
from fedwright.outputs.folder import ResultFolder, sha256
from fedwright.results.publish import read_result, rendered
from fedwright.results.schema import MODEL_FILE, REPORT_FILE, RESULT_FILE
from fedwright.storage.folder import FolderStorage


class _Source(FolderStorage):
    """The folder around a result, whose file a browser or a colleague may have renamed."""

    def __init__(self, file: Path) -> None:
        super().__init__(file.parent)
        self._name = file.name

    def get(self, name: str) -> bytes | None:
        return super().get(self._name if name == RESULT_FILE else name)


def rebuild(path: Path, out: Path | None) -> Path:
    file = path / RESULT_FILE if path.is_dir() else path
    source = _Source(file)
    result, stored = read_result(source), source.get(RESULT_FILE)
    if result is None or stored is None:
        raise InputError(
            f"there is no result at {file}; give the folder of a finished experiment, or its {RESULT_FILE}"
        )
    folder = ResultFolder(out or file.parent, result)
    files = rendered(result)
    digests = {name: sha256(data) for name, data in files.items()}
    if MODEL_FILE in result.files:  # the model is never rebuilt, so its hash stands even where the file is absent
        digests = {MODEL_FILE: result.files[MODEL_FILE]} | digests
        if (model := source.get(MODEL_FILE)) is not None:
            if sha256(model) != digests[MODEL_FILE]:
                raise InputError(
                    f"{file.with_name(MODEL_FILE)} is not the model that {file.name} describes; restore it, or move it "
                    "away to build the report without it"
                )
            files[MODEL_FILE] = model
    outdated = [name for name, digest in result.files.items() if name not in digests and folder.holds(name, digest)]
    for name in folder.lacking({name: digests[name] for name in files}):
        folder.write(name, files[name])
    if digests != result.files:  # edited as plain JSON, which keeps the fields that a later release added
        stored = json.dumps(json.loads(stored) | {"files": digests}, separators=(",", ":")).encode()
    folder.finish(stored)
    for name in outdated:
        folder.remove(name)
    return folder.path / REPORT_FILE
