"""DICOM results, and the DICOM network."""

import logging
import warnings
from importlib.util import find_spec

from groundglass.errors import SetupError

LIBRARIES = ("highdicom", "pynetdicom", "dicomweb_client")

if not all(map(find_spec, LIBRARIES)):
    raise SetupError('DICOM results and the PACS need the pacs extra: pip install ".[pacs]".')

# They quote headers, and URLs with patients' ids in them.
for _library in (*LIBRARIES, "urllib3"):
    logging.getLogger(_library).setLevel(logging.CRITICAL + 1)
    warnings.filterwarnings("ignore", module=_library)
warnings.filterwarnings("ignore", message="The string .* is unlikely to represent the intended person name")
