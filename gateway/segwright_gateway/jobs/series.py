"""The DICOM series that a job was sent, for someone who must choose among them."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack

from segwright_shared.io.contents import Contents
from segwright_shared.io.dicom.grouping import find_stacks
from segwright_shared.io.dicom.joining import join_stacks
from segwright_shared.io.inputs import Input
from segwright_shared.io.members import Members
from segwright_shared.records import FrozenRecord


class SeriesChoice(FrozenRecord):
    """`key` is what `series=` takes. `patient` only numbers the patients, from 1."""

    key: str
    number: str
    description: str
    summary: str
    patient: int


def series_choices(inputs: Sequence[Input]) -> list[SeriesChoice]:
    with ExitStack() as archives:
        catalogue = Contents.of([each.path for each in inputs], Members(archives)).dicom
        stacks = join_stacks(find_stacks(catalogue.frames)) if catalogue else []
    uses = Counter(stack.number for stack in stacks)
    patients = sorted({stack.series[0].patient for stack in stacks})
    choices = [
        SeriesChoice(
            key=",".join(x.uid for x in stack.series) if uses[stack.number] > 1 else stack.number,
            number=stack.number,
            description=stack.series[0].description,
            summary=stack.summary,
            patient=patients.index(stack.series[0].patient) + 1,
        )
        for stack in stacks
    ]
    return sorted(choices, key=lambda choice: choice.patient)
