"""The coded concepts of our SEGs and reports."""

from pydicom.sr.coding import Code

from segwright_inference.cardiac import structure
from segwright_shared.card import Label, Method

ANATOMY = Code("91723000", "SCT", "Anatomical Structure")
ABNORMALITY = Code("49755003", "SCT", "Morphologically Abnormal Structure")
TISSUE = Code("85756007", "SCT", "Tissue")
LESION = Code("52988006", "SCT", "Lesion")
HYPERINTENSITY = Code("110702", "DCM", "White Matter T2 Hyperintensity")
STRUCTURES = {
    "left_ventricle": Code("87878005", "SCT", "Left ventricle"),
    "right_ventricle": Code("53085002", "SCT", "Right ventricle"),
    "myocardium": Code("49848007", "SCT", "Left ventricle myocardium"),
    "hippocampus": Code("5366008", "SCT", "Hippocampus"),
}

MILLILITRE = Code("ml", "UCUM", "milliliter")
PERCENT = Code("%", "UCUM", "percent")
GRAM = Code("g", "UCUM", "gram")
COUNT = Code("1", "UCUM", "no units")

VOLUME = Code("118565006", "SCT", "Volume")
LESION_COUNT = Code("246206008", "SCT", "Number of lesions")
STROKE_VOLUME = Code("90096001", "SCT", "Stroke Volume")
FUNCTION = {  # By structure: the field of `Cardiac`, its concept and its unit.
    "left_ventricle": (
        ("lv_edv_ml", Code("8821-1", "LN", "Left Ventricular ED Volume"), MILLILITRE),
        ("lv_esv_ml", Code("8823-7", "LN", "Left Ventricular ES Volume"), MILLILITRE),
        ("lv_sv_ml", STROKE_VOLUME, MILLILITRE),
        ("lv_ef_percent", Code("8811-2", "LN", "Left Ventricular Ejection Fraction"), PERCENT),
        ("lv_mass_g", Code("18087-7", "LN", "Left Ventricle Mass"), GRAM),
    ),
    "right_ventricle": (
        ("rv_edv_ml", Code("8822-9", "LN", "Right Ventricular ED Volume"), MILLILITRE),
        ("rv_esv_ml", Code("8824-5", "LN", "Right Ventricular ES Volume"), MILLILITRE),
        ("rv_sv_ml", STROKE_VOLUME, MILLILITRE),
        ("rv_ef_percent", Code("8818-7", "LN", "Right Ventricular Ejection Fraction"), PERCENT),
    ),
}

ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
IMAGING_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
COMMENT = Code("121106", "DCM", "Comment")
EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
SOURCE_IMAGE = Code("121322", "DCM", "Source image for image processing operation")
SEGMENTATION = Code("113076", "DCM", "Segmentation")


def category_and_type(label: Label, method: Method) -> tuple[Code, Code]:
    """A label that we have no code for is tissue; its name is in the segment's label."""
    name = structure(label)
    if name in STRUCTURES:
        return ANATOMY, STRUCTURES[name]
    if "wmh" in name or "hyperintens" in name:
        return ABNORMALITY, HYPERINTENSITY
    return (ABNORMALITY, LESION) if method.counts_lesions else (TISSUE, TISSUE)
