"""The version of everything that users store: saved fits, Moments files and pickles."""

from .. import _core

FORMAT_VERSION: int = _core.format_version


def require_known(version: int, what: str) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{what} has format version {version}, which is newer than this release's "
            f"{FORMAT_VERSION}; upgrade gramfit"
        )
    if version < 1:
        raise ValueError(f"{what} is damaged: there is no format version {version}")
