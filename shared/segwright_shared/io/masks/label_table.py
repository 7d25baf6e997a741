"""Label names in a NIfTI extension, as Connectome Workbench and TotalSegmentator keep them.

A region is an entry of the metadata, such as `Region 1 2 3`, with its name as the value.
"""

import colorsys
import re
from collections.abc import Sequence
from xml.etree import ElementTree

from segwright_shared.io.masks.mask import distinct_names
from segwright_shared.labels import HIGHEST_VALUE, Label, regions_of

CARET_CODE = 30
LONGEST_TABLE_BYTES = 2**20
GOLDEN_RATIO = 0.618  # Steps of this much keep any number of hues apart.


def label_table(labels: Sequence[Label]) -> bytes:
    root = ElementTree.Element("CaretExtension")
    volume = ElementTree.SubElement(root, "VolumeInformation", Index="0")
    metadata = ElementTree.SubElement(volume, "MetaData")
    for name, values in regions_of(labels).items():
        entry = ElementTree.SubElement(metadata, "MD")
        ElementTree.SubElement(entry, "Name").text = " ".join(map(str, ["Region", *values]))
        ElementTree.SubElement(entry, "Value").text = name
    table = ElementTree.SubElement(volume, "LabelTable")
    for place, label in enumerate(labels):
        red, green, blue = (f"{x:.2f}" for x in colorsys.hsv_to_rgb(place * GOLDEN_RATIO % 1, 1, 1))
        fields = {"Key": str(label.value), "Red": red, "Green": green, "Blue": blue, "Alpha": "1"}
        ElementTree.SubElement(table, "Label", fields).text = label.name
    ElementTree.SubElement(volume, "VolumeType").text = "Label"
    return ElementTree.tostring(root, "UTF-8", xml_declaration=True)


def structures_in(extensions: bytes) -> dict[str, tuple[int, ...]]:
    """Nothing where there is no table that can be read, which leaves a mask of plain numbers."""
    start, closing = extensions.find(b"<CaretExtension"), b"</CaretExtension>"
    end = extensions.find(closing, start, start + LONGEST_TABLE_BYTES)
    if min(start, end) < 0:
        return {}
    try:
        root = ElementTree.fromstring(extensions[start:end] + closing)
        names = {int(x.attrib["Key"]): x.text or "" for x in root.iter("Label")}
    except ElementTree.ParseError, KeyError, ValueError:
        return {}
    names = distinct_names({v: name for v, name in names.items() if 0 < v <= HIGHEST_VALUE})
    structures: dict[str, tuple[int, ...]] = {name: (value,) for value, name in names.items()}
    for entry in root.iter("MD"):
        if found := re.fullmatch(r"Region((?: \d{1,5})+)", entry.findtext("Name", "")):
            values = tuple(value for value in map(int, found[1].split()) if value in names)
            structures.setdefault(entry.findtext("Value", ""), values)
    return structures
