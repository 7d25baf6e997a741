"""The coded concepts that structure our SEGs and reports."""

from highdicom.sr import CodedConcept

from segwright_shared.vocabulary.codes import Code

ARTIFICIAL_INTELLIGENCE = CodedConcept("123110", "DCM", "Artificial Intelligence")
DEVICE = CodedConcept("121007", "DCM", "Device")
IMAGING_PROCEDURE = CodedConcept("363679005", "SCT", "Imaging procedure")
COMMENT = CodedConcept("121106", "DCM", "Comment")
EVALUATIONS = CodedConcept("C0034375", "UMLS", "Qualitative Evaluations")
DERIVED_MEASUREMENTS = CodedConcept("126011", "DCM", "Derived Imaging Measurements")
SOURCE_IMAGE = CodedConcept("121322", "DCM", "Source image for image processing operation")
SEGMENTATION = CodedConcept("113076", "DCM", "Segmentation")


def concept(code: Code) -> CodedConcept:
    return CodedConcept(*code)
