"""The version of everything that users store: Moments files, and pickles of any kind.

A change to a stored layout raises it, adds a migration to `earlier`, and adds fixtures.
"""

FORMAT_VERSION = 3


def require_known(version: int, what: str) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{what} has format version {version}, which is newer than this release's "
            f"{FORMAT_VERSION}; upgrade gramfit"
        )
    if version < 1:
        raise ValueError(f"{what} is damaged: there is no format version {version}")
