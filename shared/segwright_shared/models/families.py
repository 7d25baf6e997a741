"""The table of network families.

A new family is a row here, and the three modules that the row names. There are three because only
the trainer has torch, and serving needs neither it nor the planner. Each service imports its own.
"""

from typing import TYPE_CHECKING, Literal, NamedTuple


class Family(NamedTuple):
    title: str
    suits: str
    architecture: str
    """A subclass of `segwright_shared.models.architecture.Architecture`."""
    planner: str
    """A subclass of `segwright_searcher.planning.planner.Planner`."""
    network: str
    """A subclass of `segwright_trainer.networks.network.Network`."""


FAMILIES = {
    "dense": Family(
        "Dense",
        "most tasks",
        "segwright_shared.models.dense:Dense",
        "segwright_searcher.planning.dense:DensePlanner",
        "segwright_trainer.networks.dense.network:DenseNetwork",
    ),
    "mdgru": Family(
        "MD-GRU",
        "context across the whole volume",
        "segwright_shared.models.mdgru:MdGru",
        "segwright_searcher.planning.mdgru:MdGruPlanner",
        "segwright_trainer.networks.mdgru.encoder_decoder:MdGruEncoderDecoder",
    ),
}
DEFAULT_FAMILY = "dense"

if TYPE_CHECKING:
    FamilyName = str
else:
    FamilyName = Literal[*FAMILIES]
