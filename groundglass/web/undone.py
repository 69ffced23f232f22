"""What to tell a person whose request failed: first what was not done, and then why."""

from flask import request

UNDONE = {
    "pages.predict": "The scan was not read.",
    "live.predict": "The scan was not read.",
    "exports.dicom": "The DICOM results were not downloaded.",
    "exports.labels": "The label map was not downloaded.",
    "pacs.find": "The PACS was not searched.",
    "login.log_out": "You are still logged in.",
    "account.change_password": "Your password was not changed.",
    "account.make_token": "No token was made.",
    "account.revoke_token": "The token was not revoked.",
    "oversight.filter_trail": "The audit trail was not searched.",
    "worklist.find": "The history was not searched.",
    "worklist.export": "The history was not exported.",
    "entries.exported": "The reading was not printed, copied or saved.",
    "entries.choose_point": "The operating point was not changed.",
    "cards.revise": "The findings were not changed.",
    "entries.revise": "The findings were not changed.",
    "entries.dicom": "The DICOM results were not downloaded.",
    "entries.confirm": "Your feedback was not saved.",
    "entries.withdraw": "The case was not withdrawn.",
    "entries.release": "The results were not released.",
    "entries.send_again": "The results were not sent again.",
    "entries.delete": "The reading was not deleted.",
}


def explained(cause: str) -> str:
    return f"{UNDONE.get(request.endpoint or '', '')} {cause}".strip()
