"""The PACS connection: studies arrive, go quiet and become jobs, and the results are sent back."""

from segwright_gateway.pacs.archives import fetch_study
from segwright_gateway.pacs.service import check, run
from segwright_gateway.pacs.stow import blueprint

__all__ = ["blueprint", "check", "fetch_study", "run"]
