"""`workspace`: back up, restore and move."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from segwright_shared.errors import InputError

if TYPE_CHECKING:
    from segwright_shared.workspace.paths import Workspace

STREAM = Path("-")

app = typer.Typer()
commands = typer.Typer(help="Back up, restore and move the workspace.", no_args_is_help=True)
app.add_typer(commands, name="workspace")


@commands.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new tar file, or - for stdout.")],
    jobs: Annotated[bool, typer.Option(help="Include jobs, with the scans sent for them.")] = True,
) -> None:
    """Write a consistent copy of the workspace. Services may keep running."""
    from segwright.backups.archive import write_backup
    from segwright.backups.snapshot import Snapshot
    from segwright_shared.atomic import staged
    from segwright_shared.workspace.paths import Workspace

    snapshot = Snapshot(workspace := Workspace.from_settings(), with_jobs=jobs)
    if file == STREAM:
        if sys.stdout.isatty():
            raise InputError("Redirect the backup to a file. Through compose, also give -T.")
        write_backup(snapshot, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    else:
        _check_outside(file, workspace)
        if file.exists():
            raise InputError(f"{file} exists. Name a new file: no backup is overwritten.")
        with staged(file) as draft:
            draft.touch(mode=0o600)
            with draft.open("wb") as out:
                write_backup(snapshot, out)
    typer.echo(f"Backed up {workspace.root}.", err=True)


@commands.command()
def restore(file: Annotated[Path, typer.Argument(help="A backup, or - for stdin.")]) -> None:
    """Unpack a backup into SEGWRIGHT_HOME, which must be new or empty."""
    from segwright.backups.archive import restore_backup
    from segwright_shared.io.folders import unreadable
    from segwright_shared.settings import Settings
    from segwright_shared.workspace.paths import Workspace

    workspace = Workspace(Settings().home.expanduser().absolute())
    if file == STREAM and sys.stdin.isatty():
        raise InputError("Redirect the backup from a file. Through compose, also give -T.")
    try:
        source = sys.stdin.buffer if file == STREAM else file.open("rb")
    except OSError as error:
        raise unreadable(file, error) from None
    with source:
        manifest = restore_backup(source, workspace)
    typer.echo(f"Restored {workspace.root} from a backup by {manifest.release}.", err=True)


@commands.command()
def move(folder: Annotated[Path, typer.Argument(help="A new or empty folder.")]) -> None:
    """Copy the workspace to the folder that is to replace it. The old one is left as it is."""
    from segwright.backups.restoring import unpack
    from segwright.backups.snapshot import Snapshot
    from segwright_shared.workspace.paths import Workspace
    from segwright_shared.workspace.services import running_services, unregistered_roles

    old, new = Workspace.from_settings(), Workspace(folder.expanduser().absolute())
    _check_outside(new.root, old)
    unpack(Snapshot(old), new)
    typer.echo(f"Copied. Start the services on {new.root}, then delete {old.root}.", err=True)
    if roles := {service.role for service in running_services(old)} | set(unregistered_roles(old)):
        typer.echo(
            f"Warning: still running on the old workspace: {', '.join(sorted(roles))}. "
            "What they do from now on is not in the copy.",
            err=True,
        )


def _check_outside(path: Path, workspace: Workspace) -> None:
    if path.resolve().is_relative_to(workspace.root.resolve()):
        raise InputError(f"{path} is inside the workspace. Choose a place outside it.")
