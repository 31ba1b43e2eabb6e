"""Everything that can go wrong with one request."""

from __future__ import annotations

from simulator import Cloud, faults
from simulator.faults import Fault, Proceed
from simulator.messages import Answer, Request, html_response

from .trial import Trial

ERROR_CODES = {
    401: {"aws": "AuthFailure", "gcp": "authError", "azure": "InvalidAuthenticationToken"},
    403: {"aws": "UnauthorizedOperation", "gcp": "forbidden", "azure": "AuthorizationFailed"},
    404: {"aws": "InvalidInstanceID.NotFound", "gcp": "notFound", "azure": "ResourceNotFound"},
    429: {"aws": "RequestLimitExceeded", "gcp": "rateLimitExceeded", "azure": "TooManyRequests"},
    500: {"aws": "InternalError", "gcp": "internalError", "azure": "InternalServerError"},
    503: {"aws": "Unavailable", "gcp": "backendError", "azure": "ServiceUnavailable"},
}

# Slow ones first, so that they overlap with the rest.
PASSING = (
    *("hang", "hang once served", "429", "500", "503", "reset", "reset once served"),
    *("truncated", "html", "endless", "redirect", "rival before", "rival after"),
)
REFUSALS = ("401", "403", "404")
KILLS = ("kill before", "kill after")


def make(name: str, trial: Trial, bystander: Cloud) -> Fault:
    """The fault called `name`. A redirect points at `bystander`."""
    if name.isdecimal():
        return _status(int(name), trial)
    return {
        "hang": faults.Hang(),
        "hang once served": faults.Hang(applied=True),
        "reset": faults.Reset(),
        "reset once served": faults.Reset(applied=True),
        "truncated": faults.Truncated(),
        "html": faults.Html(),
        "endless": faults.Endless(),
        "redirect": faults.Redirect(bystander.api_url),
        "rival before": faults.Before(trial.meddle),
        "rival after": faults.After(trial.meddle),
        "kill before": _kill_unserved(trial),
        "kill after": faults.After(trial.kill),
    }[name]


def means_absent(name: str, request_name: str) -> bool:
    """EC2 says "in no group" by 404 and no other way, so one that lasts is an answer."""
    return name == "404" and request_name in ("placement/group-name", "placement/partition-number")


def _status(status: int, trial: Trial) -> Fault:
    def refuse(request: Request, proceed: Proceed) -> Answer:
        if request.service == "metadata":
            return html_response(status, f"{status} - Injected")
        trial.may_be_denied |= status == 403
        code = ERROR_CODES[status][trial.cloud.provider]
        return trial.cloud.error(status, code)(request, proceed)

    return refuse


def _kill_unserved(trial: Trial) -> Fault:
    def kill(request: Request, proceed: Proceed) -> Answer:
        trial.kill()
        return faults.Reset()(request, proceed)

    return kill
