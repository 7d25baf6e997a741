"""The model card: how a published model is run, how it was made, and how well it scored."""

from datetime import datetime

from pydantic import computed_field

from segwright_shared.models.inference_config import InferenceConfig
from segwright_shared.models.limits import Limits
from segwright_shared.models.scores import Scores
from segwright_shared.records import FrozenRecord, StoredRecord

INTENDED_USE = "For research only. Not a medical device, and not for diagnosis."


class Provenance(FrozenRecord):
    """How a model was made. `steps` and `seconds` include the training that it inherited.

    `seen` has a digest of each image that it or a parent learnt from. Of those, the ones in
    `validated` only guided choices. `mirror` says along which of z, y and x samples were mirrored.
    `gpu_faults` say why the trainer's GPU, if it had one, was not used.
    An ensemble averages several `networks`, each of which had that much training.
    """

    command: str
    dataset: str
    dataset_digest: str
    patients: int
    steps: int
    seconds: float
    device: str
    scoring_device: str | None = None
    gpu_faults: tuple[str, ...] = ()
    networks: int = 1
    mirror: tuple[bool, bool, bool] | None = None
    search: str | None = None
    parent: str | None = None
    seen: tuple[str, ...] = ()
    validated: tuple[str, ...] = ()


class ModelCard(StoredRecord):
    name: str
    version: int
    created: datetime
    method: InferenceConfig
    parameters: int
    size_bytes: int
    macs_per_voxel: float
    scores: Scores
    limits: Limits | None = None
    training: Provenance
    notes: tuple[str, ...] = ()
    terms: tuple[str, ...] = ()
    intended_use: str = INTENDED_USE

    @property
    def reference(self) -> str:
        return f"{self.name}:{self.version}"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> list[str]:
        """What the mean Dice hides, to be read before it."""
        unlearnt, unscored = self.scores.unlearnt, self.scores.unscored
        return [
            *(f"The model has not learnt {name}, and will mostly miss it." for name in unlearnt),
            *(f"{name} is not scored, since no scored patient has it." for name in unscored),
        ]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def facts(self) -> dict[str, str]:
        """The card in plain words, by heading."""
        facts = {"Scored on": f"{self.scores.scored_on}."}
        if folds := self.scores.folds:
            facts["Dice by fold"] = f"{', '.join(f'{dice:.3f}' for dice in folds)}."
        if parent := self.scores.parent:
            facts["Its parent"] = (
                f"{parent.model} has Dice {parent.dice.text(3)} on the same patients."
            )
        calibration = self.limits and self.limits.calibration
        return facts | {
            "Postprocessing": self._postprocessing(),
            "Mirroring": self._mirroring(),
            "Hardware": self._hardware(),
            "Expected Dice": (
                f"Usually {calibration.dice:.2f}; below {calibration.review_below:.2f}, a result "
                "is marked for review."
                if calibration
                else "Not calibrated."
            ),
        }

    def _postprocessing(self) -> str:
        chosen = self.method.refinement
        filtered = [x.name for x in self.method.scored_labels if x.value not in chosen.unfiltered]
        steps = {
            "only the box around the structures is segmented": chosen.box_margin_mm is not None,
            f"a CRF of {chosen.crf.sigma_mm:.2g} mm refines the mask": chosen.use_crf,
            "only the largest part of the whole mask is kept": chosen.components == "largest",
            f"only the largest part is kept of {', '.join(filtered)}": (
                chosen.components == "largest_per_label"
            ),
        }
        text = "; ".join(step for step, is_used in steps.items() if is_used) or "none"
        return f"{text[0].upper()}{text[1:]}."

    def _hardware(self) -> str:
        made = self.training
        scored = f"; scored and timed on the {made.scoring_device}" if made.scoring_device else ""
        return " ".join([f"Trained on {made.device}{scored}.", *made.gpu_faults])

    def _mirroring(self) -> str:
        if (mirror := self.training.mirror) is None:
            training = "not recorded"
        else:
            axes = ", ".join(axis for axis, is_used in zip("zyx", mirror, strict=True) if is_used)
            training = f"along {axes}" if axes else "none"
        serving = "averaged with the mirror image" if self.method.refinement.mirrored else "none"
        return f"In training: {training}. In segmenting: {serving}."
