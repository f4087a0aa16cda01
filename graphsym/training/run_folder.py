"""The folder that a training run writes: what may be replaced in it, and what can be resumed."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphsym.errors import InputError
from graphsym.files import write_json
from graphsym.training import ranks
from graphsym.training.saved_model import DESCRIPTION, WEIGHTS, SavedModel

METRICS, PREDICTIONS, SKIPPED = "metrics.json", "predictions.csv", "skipped.csv"
LEARNING_CURVE, PARITY, ROC = "learning_curve.png", "parity.png", "roc.png"
_RESULTS = (DESCRIPTION, WEIGHTS, METRICS, PREDICTIONS, SKIPPED, LEARNING_CURVE, PARITY, ROC)


@dataclass(frozen=True)
class RunFolder:
    path: Path
    resume: bool
    overwrite: bool

    @property
    def _unfinished(self) -> Path:
        return self.path / "unfinished-run"

    @property
    def _settings(self) -> Path:
        return self._unfinished / "settings.json"

    def checkpoint(self, member: int) -> Path:
        return self._unfinished / f"member-{member}.safetensors"

    def check(self, source: Path) -> None:
        """Refuse, before any work, to replace what the caller did not ask to."""
        if self.resume and self.overwrite:
            raise InputError("give --resume or --overwrite, not both")
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, but the output is a folder")
        present = [self.path / name for name in _RESULTS if (self.path / name).exists()]
        if source.exists() and any(map(source.samefile, present)):
            raise InputError(f"training would replace its own input, {source}; choose another --out")
        if self._settings.exists() and not (self.resume or self.overwrite):
            raise InputError(
                f"{self.path} holds an unfinished run; give --resume, or --overwrite to start again"
            )
        is_resumable = self._settings.exists() or (self.path / DESCRIPTION).exists()
        if present and not self.overwrite and not (self.resume and is_resumable):
            raise InputError(f"{present[0]} exists; give --overwrite to replace it, or another --out")

    def finished_model(self, settings: Mapping[str, Any]) -> SavedModel | None:
        """The model, if the run to be resumed has nothing left to do."""
        if not self.resume or self._settings.exists() or not (self.path / DESCRIPTION).exists():
            return None
        model = SavedModel.load(self.path)
        self._check_same(model.training, settings)
        return model

    def begin(self, settings: Mapping[str, Any]) -> None:
        is_resumed = self.resume and self._settings.exists()
        if is_resumed:
            try:
                earlier = dict(json.loads(self._settings.read_bytes()))
            except (ValueError, TypeError) as error:
                raise InputError(f"{self._settings} is damaged; give --overwrite to start again") from error
            self._check_same(earlier, settings)
        ranks.wait_for_all()  # every rank has looked at the folder before it changes
        if ranks.rank() == 0 and not is_resumed:
            self._discard_checkpoints()
            write_json(self._settings, settings)
        ranks.wait_for_all()

    def finish(self, written: set[str]) -> None:
        for name in set(_RESULTS) - written:  # left by a model that this one replaces
            (self.path / name).unlink(missing_ok=True)
        self._discard_checkpoints()

    def _discard_checkpoints(self) -> None:
        self._settings.unlink(missing_ok=True)  # first, since it vouches for the rest
        if self._unfinished.exists():
            shutil.rmtree(self._unfinished)

    def _check_same(self, earlier: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
        differing = [
            name for name, value in json.loads(json.dumps(settings)).items() if earlier.get(name) != value
        ]
        if differing:
            raise InputError(
                f"cannot resume: the run in {self.path} differs in its {' and '.join(differing)}; "
                "repeat its command, or give --overwrite to start again"
            )
