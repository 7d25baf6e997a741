"""Commands that run services, and those that look after them."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from segwright.cli.printing import JsonFlag, show_json, show_table

if TYPE_CHECKING:
    from segwright_gateway.tokens import TokenStore

app = typer.Typer()
tokens = typer.Typer()
app.add_typer(tokens, name="tokens")


class Queue(StrEnum):
    training = "training"
    jobs = "jobs"


class Role(StrEnum):
    searcher = "searcher"
    training_worker = "training-worker"
    jobs_worker = "jobs-worker"


class Scope(StrEnum):
    segment = "segment"
    manage = "manage"


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    link: Annotated[bool, typer.Option(help="Print a link that holds the first token.")] = True,
) -> None:
    """Serve the API and the console; without a broker, run jobs and searches too."""
    from segwright.processes import services

    with services.serving(host, port) as server:
        typer.echo(f"Serving on {server.url}", err=True)
        if link and server.token:
            typer.echo(f"Sign in at {server.link}", err=True)
        services.wait_for_signal()


@app.command()
def worker(
    queue: Annotated[Queue | None, typer.Option(help="Take from this queue only.")] = None,
) -> None:
    """Run trainings, one at a time on each GPU, and jobs."""
    from segwright.processes import services

    services.run_workers(services.workers(queue))


@app.command()
def searcher() -> None:
    """Run the searches that are queued. A second searcher stands by."""
    from segwright.processes import services
    from segwright.processes.supervisor import Child

    services.run_workers([Child(["searcher"])])


@app.command()
def health(role: Role) -> None:
    """Exit with 1, and say why, unless a searcher or worker here can take work."""
    from segwright.processes.health import check_service
    from segwright_shared.workspace.paths import Workspace

    check_service(Workspace.from_settings(), role.value)
    typer.echo("Healthy.")


@app.command()
def doctor(json: JsonFlag = False) -> None:
    """Check the disk, broker, runtime, GPU, services and models, and say what to fix."""
    from segwright.doctor import diagnose

    checks = diagnose()
    if json:
        show_json([check.model_dump() for check in checks])
    else:
        rows = [(check.name, "ok" if check.ok else "FIX", check.message) for check in checks]
        show_table(["Check", "State", "Finding"], rows)
    raise typer.Exit(0 if all(check.ok for check in checks) else 1)


@tokens.callback(invoke_without_command=True)
def list_tokens(context: typer.Context, json: JsonFlag = False) -> None:
    """List, create and revoke the gateway's tokens."""
    if context.invoked_subcommand:
        return
    found = [token.model_dump(mode="json", include={"name", "scope"}) for token in _tokens().all()]
    if json:
        show_json(found)
    else:
        show_table(["Name", "Scope"], [(token["name"], token["scope"]) for token in found])


@tokens.command()
def create(
    name: str,
    scope: Annotated[Scope, typer.Option(help="What the token may do.")] = Scope.segment,
) -> None:
    """Make a token and print it. It cannot be shown again."""
    typer.echo(_tokens().create(name, scope.value))


@tokens.command()
def revoke(name: str) -> None:
    """Refuse a token from the next request on."""
    _tokens().revoke(name)


def _tokens() -> TokenStore:
    from segwright_gateway.tokens import TokenStore
    from segwright_shared.workspace.paths import Workspace

    return TokenStore(Workspace.from_settings())
