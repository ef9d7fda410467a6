"""Find subjects that no label covers."""

from mhan.operations.discover.subjects import Discovery, Subject, discover

__all__ = ["Discovery", "Subject", "discover"]
