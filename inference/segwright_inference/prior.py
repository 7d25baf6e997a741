"""An earlier scan of the same patient, segmented alike and registered to the present one."""

from dataclasses import replace

from segwright_inference.measurements.analysis import Prior
from segwright_inference.quality import doubts
from segwright_inference.result import WRONG_INPUT
from segwright_inference.segmentation import Segmentation
from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume
from segwright_shared.io.study import ResultWarning

LEAST_LIKENESS = 0.45
"""Of the detail in two registered scans. Two people's brains reach about 0.3."""


def with_prior(current: Segmentation, earlier: Segmentation) -> Segmentation:
    """A prior that does not match is left out with a warning, since changes would be made up."""
    from segwright_shared.geometry.registration import likeness, rigid_motion

    faults = [*earlier.study.warnings, *earlier.warnings, *doubts(earlier)]
    if wrong := [each.message for each in faults if each.code in WRONG_INPUT]:
        raise InputError(f"The prior scan does not suit the model. {wrong[0]}")
    earlier = earlier.on_input_grid()
    image, now = earlier.study.channels[0], current.on_input_grid().study.channels[0]
    if image.is_cine or now.is_cine:
        raise InputError("A prior scan is compared with a volume, and not with a cine.")
    _check_headers(image, now)
    affine = rigid_motion(image, now) @ image.affine
    prior = Prior(Volume(image.data, affine), Volume(earlier.mask.data, affine))
    warnings = [x.replace(message=f"In the prior scan: {x.message}") for x in faults]
    if likeness(prior.image, now) >= LEAST_LIKENESS:
        return replace(current, prior=prior, warnings=current.warnings + warnings)
    message = (
        "The prior scan does not match this one after registration, so they were not compared. "
        "Check that both show one patient in the same kind of image."
    )
    warning = ResultWarning(code="prior_mismatch", message=message)
    return replace(current, warnings=[*current.warnings, warning])


def _check_headers(earlier: Volume, later: Volume) -> None:
    headers = [getattr(each, "attributes", {}) for each in (earlier, later)]
    ids, dates = ([str(x.get(key) or "") for x in headers] for key in ("PatientID", "StudyDate"))
    if all(ids) and ids[0] != ids[1]:
        raise InputError("The prior scan has another patient ID. Give two scans of one patient.")
    if all(dates) and dates[0] > dates[1]:
        raise InputError("The prior scan is dated after the other. Swap the two.")
