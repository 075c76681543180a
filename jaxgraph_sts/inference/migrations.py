"""The saved models of earlier formats, described as today's `matcher.json` describes them. No file is changed.

| Format | How it differs from the next |
|---|---|
| a run with only `run.json` | The settings name the variant, the encoder and the parser. There is no calibration |
| `matcher.json`, version 1 | It has no threshold for searching, and may lack the precision and the choice of spaCy |
| version 2 | A two-stage model has no parser of its own, and checks the trees of the full one |
| version 3 | A two-stage model has no coverage layers. One threshold for searching serves the default task |
"""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from jaxgraph_sts.errors import InputError
from jaxgraph_sts.features.spec import encoder_spec
from jaxgraph_sts.io.storage import read_description
from jaxgraph_sts.tasks import Calibration

RUN_DESCRIPTION = "run.json"
_LAST_RUN_WITHOUT_BUNDLE = 1
LAST_WITHOUT_EQUIVALENCE = 3
_ADDED = {"precision": "auto", "spacy": False, "check_parser": None, "crc32": {}}
BUNDLED_CALIBRATIONS = {
    name: Calibration(search_thresholds={"duplicate": x}) for name, x in (("fast", 0.982), ("accurate", 0.965))
}
"""Those of the bundled models in version 3, of which a saved index holds a copy."""


def upgraded(description: dict[str, Any]) -> dict[str, Any]:
    """A `matcher.json` of any version, with the fields that later versions have added."""
    calibration = dict(description["calibration"])
    if (threshold := calibration.pop("search_threshold", None)) is not None:
        calibration["search_thresholds"] = {calibration.get("task", Calibration.task): threshold}
    return _ADDED | description | {"calibration": calibration}


def described_run(folder: Path) -> dict[str, Any]:
    """The description of the model in a run's folder that has no `matcher.json`."""
    run = read_description(folder / RUN_DESCRIPTION, _LAST_RUN_WITHOUT_BUNDLE)
    if not (folder / "metrics.json").exists():
        raise InputError(f"the run in {folder} has not finished: continue it with --resume")
    try:
        settings = run["settings"]
        return _ADDED | {
            "variant": settings["variant"],
            "model": run["model"],
            "calibration": {},
            "precision": "float32",
            "spacy": settings["parser"] == "spacy",
            "encoder": asdict(encoder_spec(settings["features"], settings["encoder"])),
            "encoder_fingerprint": run["encoder_fingerprint"],
        }
    except (KeyError, TypeError) as error:
        raise InputError(f"{folder / RUN_DESCRIPTION} is damaged: {error!r}") from None
