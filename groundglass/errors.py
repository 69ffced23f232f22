"""The family of errors. Each message says what to do next."""

from enum import StrEnum


class Reason(StrEnum):
    """Why an input got no probability. The codes are stable; docs/input.md lists them."""

    NO_LUNG = "no-lung"
    NOT_AXIAL = "not-axial"
    NOT_CT = "not-ct"
    NOT_CHEST_CT = "not-chest-ct"
    WRONG_WINDOW = "wrong-window"
    NO_HOUNSFIELD = "no-hounsfield"
    NON_INFORMATIVE = "non-informative"
    AMBIGUOUS = "ambiguous"
    EMPTY = "empty"
    DAMAGED = "damaged"
    ENCRYPTED = "encrypted"
    UNSUPPORTED = "unsupported"
    LIMIT = "limit"
    NOT_ROUTED = "not-routed"
    FAILED = "failed"


MESSAGES = {
    Reason.NO_LUNG: "No lung was found in this scan. Send axial CT slices through the chest.",
    Reason.NOT_AXIAL: "This is a localizer, a projection, or a coronal or sagittal view. Send the axial series.",
    Reason.NOT_CT: "This is not a CT image. Send the axial series of a chest CT.",
    Reason.NOT_CHEST_CT: "This picture is not an axial chest CT. Send the DICOM, or a lung-window picture of a slice.",
    Reason.WRONG_WINDOW: "This picture is not in a lung window. Send the DICOM, or use level -600 and width 1500.",
    Reason.NO_HOUNSFIELD: "This image does not give Hounsfield units. Send the scanner's original CT series.",
    Reason.NON_INFORMATIVE: "This model found no slice informative. Send slices where the lung is open.",
    Reason.AMBIGUOUS: (
        "These images lack the UIDs that tell scans apart, and do not form one stack, so they may be of several "
        "patients. Put each scan in a folder of its own."
    ),
    Reason.EMPTY: "This is empty. Export the scan again and send the new copy.",
    Reason.DAMAGED: "This file is truncated or damaged. Export the scan again and send the new copy.",
    Reason.ENCRYPTED: "This zip is protected by a password. Unpack it and send the files.",
    Reason.UNSUPPORTED: (
        "This is not DICOM, a volume, a picture or an archive. "
        "Send the CT's DICOM files, a NIfTI, MetaImage or NRRD volume, or PNG or JPEG slices."
    ),
    Reason.LIMIT: "This upload is past a limit. Send one series at a time.",
    Reason.NOT_ROUTED: "The routing rules leave this study out.",
    Reason.FAILED: "The reading failed. Send the study again; if it fails again, tell the operator.",
}


class Refusal(Exception):
    """An input that gets no probability. The message never holds patient data."""

    def __init__(self, reason: Reason, message: str = "") -> None:
        self.reason = reason
        self.message = message or MESSAGES[reason]
        super().__init__(self.message)

    def bare(self) -> "Refusal":
        """A copy to keep. The traceback of this one holds on to the file's bytes."""
        return Refusal(self.reason, self.message)

    @classmethod
    def past_limit(cls, setting: str, limit: int, unit: str) -> "Refusal":
        return cls(
            Reason.LIMIT,
            f"This is past the limit of {limit:,} {unit}. Send less at a time, "
            f"or ask the operator to raise GROUNDGLASS_{setting.upper()}.",
        )


class ChoiceError(Exception):
    """The caller asked for what is not there or cannot be done: a model, an operating point, a series."""


class Missing(ChoiceError):
    """It is not there, or is not the caller's: the two are never told apart."""


class SetupError(Exception):
    """The operator must mend a setting, a device or a stored model."""


class DatabaseDown(SetupError):
    """It may be back in a moment."""


class PeerError(Exception):
    """The PACS did not do as it was asked. The message never holds patient data."""


def machine_fault(error: BaseException) -> str | None:
    """What is wrong with the machine, in words, if that is the error's cause.

    Only the system sets `errno`: Pillow, gzip and pydicom raise OSError about bytes, and leave it out.
    """
    if isinstance(error, MemoryError):
        return "The machine is out of memory."
    return f"{error.strerror}." if isinstance(error, OSError) and error.errno else None
