"""A user's folder, read whole or not at all. Everything that takes a folder walks it here."""

import errno
import os
import re
import stat
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from segwright_shared.errors import InputError

# What operating systems, file servers and editors leave behind. It is never read.
LITTER = re.compile(
    r"(?i)__MACOSX|\._.*|\.DS_Store|\.AppleDouble|\.Spotlight-V100|\.fseventsd|\.TemporaryItems"
    r"|\.DocumentRevisions-V100|\.Trash(es|-\d+)?|lost\+found|System Volume Information"
    r"|\$RECYCLE\.BIN|RECYCLER|[#@]recycle|@eaDir|[.#~]snapshots?|\.zfs|\.git|\.svn"
    r"|\.ipynb_checkpoints|\.#.*|\.~lock\..*"
)
# Files that are passed over if they cannot be opened. Any other name could be a DICOM file's.
NO_SCAN = re.compile(
    r"(?i)readme|licen[cs]e|copying|notice|dicomdir|lockfile|\.git\w+|\.directory|.*\.("
    r"txt|md|rst|rtf|pdf|docx?|xlsx?|pptx?|csv|tsv|json|xml|ya?ml|html?|css|js|chm|log|lock"
    r"|exe|dll|so|jar|bat|cmd|sh|py|pyc|ipynb|inf|ini|cfg|db|lnk|url|ico|png|jpe?g|gif|bmp"
    r"|md5|sha1|sha256)"
)
# Folders that all link to each other have more paths than could be listed.
MOST_PATHS_TO_A_FOLDER = 16
LISTED = 8


def is_folder(path: Path) -> bool:
    """Whether an input is a folder or a file. One that is neither, or is unreadable, is refused."""
    try:
        mode = path.stat().st_mode
        if stat.S_ISREG(mode):
            path.open("rb").close()
    except OSError as error:
        raise unreadable(path, error) from None
    if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
        raise InputError(f"{path} is a pipe or a device. Give a file or a folder.")
    return stat.S_ISDIR(mode)


def files_under(
    root: Path,
    *,
    skip: str = "",
    needed: tuple[str, ...] = (),
    repeats: bool = True,
    unread: dict[Path, InputError] | None = None,
) -> Iterator[Path]:
    """Every file below `root`, through links and in order of name; or `root`, if it is a file.

    What could be a scan but cannot be read is refused, all at once, when the walk ends.

    Args:
        root: The input.
        skip: A pattern for the names of files and folders to leave out, besides litter.
        needed: Suffixes of files that hold no scan, but must be readable all the same.
        repeats: Whether a folder that links give several paths is listed under each of them.
        unread: Collects what cannot be read, which is then not refused.
    """
    faults: dict[Path, InputError] = {}
    visits: Counter[Path] = Counter()

    def walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        real = folder.resolve()
        is_loop = any(each.is_relative_to(real) for each in above)
        is_linked = real != root.resolve() / folder.relative_to(root)
        is_spent = is_linked and visits[real] >= MOST_PATHS_TO_A_FOLDER if repeats else visits[real]
        if is_loop or is_spent:
            return
        visits[real] += 1
        try:
            names = os.listdir(f"{folder}/.")  # noqa: PTH208 (the dot needs the right to enter)
        except OSError as error:
            faults[folder] = unreadable(folder, error)
            return
        children = []
        for path in (folder / name for name in sorted(names)):
            if LITTER.fullmatch(path.name) or re.fullmatch(skip, path.name):
                continue
            try:
                mode = path.stat().st_mode
                if stat.S_ISDIR(mode):
                    children.append(path)
                elif stat.S_ISREG(mode):
                    path.open("rb").close()
                    yield path
            except OSError as error:
                if path.suffix.lower() in needed or not NO_SCAN.fullmatch(path.name):
                    faults[path] = unreadable(path, error)
        for child in children:
            yield from walk(child, (*above, real))

    yield from walk(root, ()) if is_folder(root) else [root]
    if unread is not None:
        unread |= faults
    elif len(faults) == 1:
        raise faults.popitem()[1]
    elif faults:
        more = [f"And {len(faults) - LISTED} more."] * (len(faults) > LISTED)
        lines = [f"{root} cannot be read whole:", *map(str, [*faults.values()][:LISTED]), *more]
        raise InputError("\n  ".join(lines))


def distinct(files: Collection[Path]) -> list[Path]:
    """`files`, less those that are another of them again, reached through a link to its folder.

    The path with the fewest links is kept.
    """
    paths: dict[Path, list[Path]] = {}
    for file in files:
        paths.setdefault(file.parent.resolve() / file.name, []).append(file)
    kept = {min(same, key=_links_above) for same in paths.values()}
    return [file for file in files if file in kept]


def unreadable(path: Path, error: OSError) -> InputError:
    """The refusal of a path, with its cause and the remedy."""
    target = os.path.realpath(path)
    link = next(filter(os.path.islink, (path, *path.parents)), None)
    if isinstance(error, PermissionError):
        what = f"{target}, where it really is," if link else "it"
        return InputError(
            f"{path} cannot be read: permission denied. "
            f"User id {os.geteuid()} needs access to {what} and the folders above it."
        )
    if error.errno == errno.ELOOP:
        return InputError(f"{path} is a link that leads back to itself. Make the link again.")
    if error.errno not in (errno.ENOENT, errno.ENOTDIR):
        return InputError(f"{path} cannot be read: {error.strerror}.")
    if link and not os.path.exists(link):  # noqa: PTH110 (it never raises)
        return InputError(
            f"{link} is a broken link: {os.path.realpath(link)} does not exist. "
            "Restore that, or in a container mount it too."
        )
    return InputError(f"{path} does not exist.")


def _links_above(file: Path) -> int:
    return sum(folder.is_symlink() for folder in file.parents)
