"""Rigid registration of two images of one patient, with the same answer every time."""

import numpy as np
import SimpleITK

from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume

WORKING_SPACING_MM = 2.0
SAMPLES = 20_000


def rigid_motion(moving: Volume, fixed: Volume) -> np.ndarray:
    """The 4 x 4 matrix that takes `moving`'s patient coordinates to `fixed`'s."""
    images = _image(fixed), _image(moving)
    try:
        motion = _best_start(*images)
        method = _method(images[0])
        method.SetInitialTransform(motion, inPlace=True)
        method.Execute(*images)
    except RuntimeError:
        raise InputError(
            "The channels have different frames of reference, and could not be registered. "
            "Register them first, and send them as NIfTI."
        ) from None
    to_moving = np.eye(4)
    to_moving[:3, :3] = np.reshape(motion.GetMatrix(), (3, 3))
    to_moving[:3, 3] = motion.TransformPoint((0.0, 0.0, 0.0))
    return np.linalg.inv(to_moving)


def _best_start(fixed: SimpleITK.Image, moving: SimpleITK.Image) -> SimpleITK.Euler3DTransform:
    """The stated positions, which anonymisers often leave true, or else centre on centre."""
    centred = SimpleITK.Euler3DTransform(
        SimpleITK.CenteredTransformInitializer(fixed, moving, SimpleITK.Euler3DTransform())
    )
    stated = SimpleITK.Euler3DTransform(centred.GetCenter())

    def cost(start: SimpleITK.Euler3DTransform) -> float:
        method = _method(fixed)
        method.SetInitialTransform(start)
        try:
            return method.MetricEvaluate(fixed, moving)
        except RuntimeError:  # The images do not overlap.
            return np.inf

    is_near = np.linalg.norm(centred.GetTranslation()) < 30
    return min((stated, centred), key=cost) if is_near else centred


def _method(fixed: SimpleITK.Image) -> SimpleITK.ImageRegistrationMethod:
    method = SimpleITK.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)  # Threads add up in a varying order.
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    share = SAMPLES / fixed.GetNumberOfPixels()
    method.SetMetricSamplingPercentagePerLevel([min(1, 4 * share), min(1, share)], seed=1)
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetMetricUseMovingImageGradientFilter(False)
    method.SetInterpolator(SimpleITK.sitkLinear)
    # With steps that halve at each turn, ITK's default, it stopped 4 mm short on real brains.
    method.SetOptimizerAsRegularStepGradientDescent(
        2.0, minStep=0.02, numberOfIterations=200, relaxationFactor=0.9
    )
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([2, 1])
    method.SetSmoothingSigmasPerLevel([3.0, 0.0])
    return method


def _image(volume: Volume) -> SimpleITK.Image:
    """Both images stay in RAS, so ITK's own convention plays no part."""
    image = SimpleITK.GetImageFromArray(volume.phases[0].T.astype(np.float32))
    image.SetSpacing(volume.spacing_mm.tolist())
    image.SetDirection((volume.affine[:3, :3] / volume.spacing_mm).ravel().tolist())
    image.SetOrigin(volume.affine[:3, 3].tolist())
    factors = np.clip((WORKING_SPACING_MM / volume.spacing_mm).round(), 1, volume.shape)
    return SimpleITK.BinShrink(image, factors.astype(int).tolist())
