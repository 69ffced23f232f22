"""The errors that only the records raise."""

from groundglass.errors import DatabaseDown, Missing


class DatabaseUnwritable(DatabaseDown):
    """It answers, but takes no change. The message may be shown to anyone."""


class Denied(Missing):
    """The reading is there, and the caller may not do this to it. The attempt goes into the audit trail."""
