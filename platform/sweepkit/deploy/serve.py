"""`sweepkit serve`: a predictor behind a REST API."""

import asyncio
import hmac
import ipaddress
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, HTTPException, Query, Request, Security
from fastapi.responses import JSONResponse, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException as AnyHTTPException

from sweepkit import __version__
from sweepkit.deploy.limits import BACKLOG, Connections, Uploads
from sweepkit.deploy.models import open_model
from sweepkit.errors import InputError
from sweepkit.portable.predictor import Predictor
from sweepkit.portable.spec import Spec
from sweepkit.portable.web import respond
from sweepkit.system.console import say

WORKERS = 2  # one decodes while the other has the network; more would only hold more images
SHORTEST_TOKEN = 8
NO_TELEMETRY = dict.fromkeys(("auto_configure", "tracing", "metrics", "logs"), False)


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """The socket comes first, so that a refusal does not wait for the model to load."""
    if token and len(token) < SHORTEST_TOKEN:
        raise InputError(f"SWEEPKIT_TOKEN must have at least {SHORTEST_TOKEN} characters.")
    if not token and not _is_loopback(host):
        raise InputError(
            f"--host {host} lets other machines in, so it needs a token. Set SWEEPKIT_TOKEN to a "
            "long random text, and have clients send the header `Authorization: Bearer TOKEN`."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    # Connections inherit this. Without it, a reply's body waits 40 ms for its head's receipt.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def open_on_one_thread(path: Path) -> Predictor:
    """OpenMP keeps a team for each thread that has used PyTorch. With two teams, they sleep
    between kernels, which adds milliseconds to a request."""
    thread = ThreadPoolExecutor(1)
    predictor = thread.submit(open_model, path).result().predictor
    network = predictor.network
    predictor.network = lambda inputs: thread.submit(network, inputs).result()
    return predictor


def run(predictor: Predictor, listener: socket.socket, token: str | None, limit: int) -> None:
    host, port = listener.getsockname()[:2]
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    say(f"POST {url}/predict answers; {url}/docs describes it. Ctrl-C stops it.")
    connections = Connections()
    config = uvicorn.Config(
        connections.watching(make_app(predictor, token, Uploads(limit), connections)),
        http=connections.protocol(),
        backlog=BACKLOG,
        proxy_headers=False,  # a connection is known by its own address
        ws="none",
        log_level="warning",
        access_log=False,
        timeout_graceful_shutdown=5,
    )
    uvicorn.Server(config).run([listener])


def make_app(
    predictor: Predictor, token: str | None, uploads: Uploads, connections: Connections
) -> FastAPI:
    app = FastAPIOffline(
        title="sweepkit",
        version=__version__,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        telemetry=NO_TELEMETRY,
    )
    workers, bearer = ThreadPoolExecutor(WORKERS), HTTPBearer(auto_error=False)

    async def has_token(
        given: Annotated[HTTPAuthorizationCredentials | None, Security(bearer)],
    ) -> None:
        if not (
            given and token and hmac.compare_digest(given.credentials.encode(), token.encode())
        ):
            challenge = {"WWW-Authenticate": "Bearer"}
            raise HTTPException(401, "send the header `Authorization: Bearer TOKEN`", challenge)

    async def is_local(request: Request) -> None:
        # A web page can reach loopback by pointing a name of its own at it.
        if not _is_loopback(request.url.hostname):
            raise HTTPException(403, "without SWEEPKIT_TOKEN, use localhost or 127.0.0.1")

    @app.exception_handler(AnyHTTPException)
    async def refuse(_: Request, error: AnyHTTPException) -> Response:
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the model is loaded."""
        return {"status": "ok"}

    takes_boxes = predictor.spec.windows == "objects"
    box_help = "x1,y1,x2,y2 of an object, once for each. The answer is then a list."
    boxes = Query(description=box_help, default_factory=list, include_in_schema=takes_boxes)

    @app.post(
        "/predict",
        dependencies=[Security(has_token if token else is_local)],
        openapi_extra={"requestBody": _body_schema(predictor.spec)},
        responses={
            200: {
                "description": "`label` and `score`; `boxes`, `labels` and `scores`; or `points`"
            },
            "4XX": {"description": "`error` says what is wrong with the request"},
        },
    )
    async def predict(request: Request, box: list[str] = boxes) -> Response:
        """The model's answer. Coordinates are pixels of the upright image."""
        with connections.untimed(request):
            async with uploads.body(request) as body:
                with connections.queued(request):
                    work = workers.submit(lambda: respond(predictor, bytes(body), box))
                    status, answer = await asyncio.wrap_future(work)
        return JSONResponse(answer, status)

    return app


def _body_schema(spec: Spec) -> dict[str, Any]:
    kind, schema = "application/octet-stream", dict[str, Any](type="string", format="binary")
    if spec.columns:
        example = {c["name"]: c["values"][0] if "values" in c else c["mean"] for c in spec.columns}
        rows = [{"type": "object"}, {"type": "array", "items": {"type": "object"}}]
        kind, schema = "application/json", {"oneOf": rows, "example": example}
    return {"required": True, "content": {kind: {"schema": schema}}}
