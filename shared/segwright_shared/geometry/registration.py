"""Rigid registration of two images of one patient, with the same answer every time."""

import numpy as np
import SimpleITK
from scipy import ndimage

from segwright_shared.errors import InputError
from segwright_shared.geometry.volume import Volume

WORKING_SPACING_MM = 2.0
SAMPLES = 20_000
DETAIL_MM = (1.5, 4)
LEAST_VOXELS = 1000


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
            "The images could not be registered. Register them first, and send them as NIfTI."
        ) from None
    to_moving = np.eye(4)
    to_moving[:3, :3] = np.reshape(motion.GetMatrix(), (3, 3))
    to_moving[:3, 3] = motion.TransformPoint((0.0, 0.0, 0.0))
    return np.linalg.inv(to_moving)


def likeness(a: Volume, b: Volume) -> float:
    """The correlation of their detail, such as sulci, well inside the tissue that both cover."""
    first = _image(a)
    second = SimpleITK.Resample(_image(b), first, defaultPixelValue=np.nan)
    arrays = [SimpleITK.GetArrayFromImage(each) for each in (first, second)]
    per_mm = 1 / np.array(first.GetSpacing())[::-1]
    is_tissue = np.all([x > np.nanmean(x) / 2 for x in arrays], axis=0)
    inside = ndimage.gaussian_filter(is_tissue.astype(np.float32), 5 * per_mm) > 0.9
    inside &= ndimage.binary_erosion(np.isfinite(arrays[1]), iterations=2)
    if inside.sum() < LEAST_VOXELS:
        return 0
    fine, coarse = (
        [ndimage.gaussian_filter(np.nan_to_num(x), mm * per_mm)[inside] for x in arrays]
        for mm in DETAIL_MM
    )
    return float(np.corrcoef(np.subtract(fine, coarse))[0, 1])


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
