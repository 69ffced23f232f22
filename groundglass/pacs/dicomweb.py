"""A DICOMweb client that talks to its one server, and whose errors hold no patient data."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import requests
from dicomweb_client import DICOMwebClient
from pydantic import AnyUrl, HttpUrl

from groundglass.errors import PeerError, Refusal
from groundglass.logs import log_failure

log = logging.getLogger(__name__)
SECONDS = (5, 60)
"""To connect, and between two parts of an answer."""


class _Session(requests.Session):
    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        """The wildcard * may stand in a query as it is, and Orthanc knows it in no other form."""
        request.url = str(request.url).replace("%2A", "*")
        response = super().send(request, **options)
        # dicomweb-client passes over an answer whose type has a parameter, such as a charset.
        if request.method == "POST" and "Content-Type" in response.headers:
            response.headers["Content-Type"] = response.headers["Content-Type"].partition(";")[0].strip().lower()
        return response


@contextlib.contextmanager
def connected(url: AnyUrl | HttpUrl, statuses: list[int] | None = None) -> Iterator[DICOMwebClient]:
    """Whatever fails within it is put down to the PACS. The status of each answer is added to `statuses`."""
    with _Session() as session:
        session.max_redirects = 0
        session.headers["Accept"] = "application/dicom+json"
        if statuses is not None:
            session.hooks["response"].append(lambda response, **_: statuses.append(response.status_code))
        if url.username:
            session.auth = (unquote(url.username), unquote(url.password or ""))
        address = f"{url.scheme}://{url.host}:{url.port}{(url.path or '').rstrip('/')}"
        client = DICOMwebClient(address, session, permissive_uid=True, timeout=SECONDS)
        client.set_http_retry_params(retry=False)
        try:
            yield client
        except requests.HTTPError as error:
            status = "an error" if error.response is None else error.response.status_code
            raise PeerError(f"The PACS answered {status}. If it does so again, tell the operator.") from None
        except requests.exceptions.SSLError:
            raise PeerError("The PACS's certificate is not trusted. The operator can set REQUESTS_CA_BUNDLE.") from None
        except (requests.ConnectionError, requests.Timeout):
            raise PeerError("The PACS cannot be reached.") from None
        except (Refusal, PeerError, MemoryError):
            raise
        except Exception as error:
            log_failure(log, error, "an answer of the PACS")
            raise PeerError("The PACS's answer could not be understood. Tell the operator.") from None
