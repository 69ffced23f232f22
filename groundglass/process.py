"""Settings of the whole process. Groundglass's own programs take them; a program that imports it is left as it is."""

import ctypes
import logging
import platform
import warnings

import cv2
import pydicom

from groundglass.imaging.dicom.decoder_process import keep_freed_memory

M_ARENA_MAX = -8
"""From glibc's malloc.h."""


def take_over() -> None:
    # pydicom and Pillow quote the values that they dislike, and those are patient data.
    pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
    logging.getLogger("pydicom").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module="pydicom|PIL")
    # The slices are already spread over the cores.
    cv2.setNumThreads(0)
    keep_freed_memory()
    if platform.libc_ver()[0] == "glibc":
        # Each thread would get a heap of its own, and each heap would keep a slice's freed buffers.
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 2)
