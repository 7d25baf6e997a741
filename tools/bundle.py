"""Make a model of the workspace the one that ships under its name. Its card goes as it is."""

import argparse
import shutil
import textwrap

from segwright_shared.models.registry import BUNDLED, ModelRegistry
from segwright_shared.workspace.paths import TRITON_CONFIG, WORST_CASES, Workspace

MOST_BYTES = 5e6
LICENCE = "Segwright's Apache-2.0 licence covers its code, and not these weights."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    model = ModelRegistry(Workspace.from_settings()).get(parser.parse_args().model)
    card, folder = model.card, BUNDLED / model.card.name
    shutil.rmtree(folder, ignore_errors=True)
    # The pictures show patients' scans, and each workspace writes Triton's file anew.
    shutil.copytree(model.folder, folder, ignore=shutil.ignore_patterns(WORST_CASES, TRITON_CONFIG))
    paragraphs = (f"The {card.name} model. {card.intended_use}", *card.terms, LICENCE)
    notice = "\n\n".join(textwrap.fill(text, 100, break_on_hyphens=False) for text in paragraphs)
    (folder / "NOTICE.txt").write_text(notice + "\n")
    size = sum(path.stat().st_size for path in folder.rglob("*.*"))
    if size > MOST_BYTES:
        raise SystemExit(f"{folder} has {size / 1e6:.1f} MB, which is too much to ship.")
    print(f"{folder}: {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
