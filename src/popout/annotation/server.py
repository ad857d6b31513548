"""The HTTP side of `annotate`."""

import base64
import json
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, HTTPException, Request, Response

from popout.annotation.strokes import Run
from popout.annotation.workspace import Workspace
from popout.runtime.errors import PopoutError

_PAGE = {file.name: file for file in (Path(__file__).parent / "page").iterdir()}
# Not left to `mimetypes`: Windows' registry may call a script text/plain, and no browser runs that.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _json(content: Any, status: int = 200) -> Response:
    """Escaped to ASCII, since a file's name need not be valid Unicode."""
    return Response(json.dumps(content), status, media_type="application/json")


def create_app(workspace: Workspace, port: int) -> FastAPI:
    app = FastAPI(openapi_url=None)
    hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}

    @app.middleware("http")
    async def own_origin_only(
        request: Request, proceed: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        host, headers = request.headers.get("host"), request.headers
        is_ours = host in hosts and headers.get("origin", f"http://{host}") == f"http://{host}"
        is_foreign_fetch = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if not is_ours or (is_foreign_fetch and request.url.path != "/"):
            return _json({"detail": f"open http://127.0.0.1:{port} itself"}, 403)
        response = await proceed(request)
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(PopoutError)
    @app.exception_handler(OSError)
    def explain(request: Request, error: Exception) -> Response:
        return _json({"detail": str(error)}, 409)

    def known(key: str) -> str:
        if key not in workspace.samples:
            raise HTTPException(404, "this image is no longer in the data set; reload the page")
        return key

    image = [Depends(known)]

    @app.get("/api/images")
    def listing() -> Response:
        return _json(workspace.listing())

    @app.get("/api/images/{key}", dependencies=image)
    def state(key: str) -> Response:
        return _json(workspace.state(key))

    @app.post("/api/images/{key}", dependencies=image)
    def edit(key: str, runs: list[Run]) -> Response:
        return _json(workspace.edit(key, runs))

    @app.get("/api/images/{key}/photo", dependencies=image)
    def photo(key: str) -> Response:
        return Response(workspace.photo(key), media_type="image/jpeg")

    @app.get("/api/images/{key}/depth", dependencies=image)
    def depth(key: str) -> Response:
        return Response(workspace.depth(key), media_type="image/jpeg")

    @app.get("/api/images/{key}/mask", dependencies=image)
    def mask(key: str) -> Response:
        png, is_guess, confidence = workspace.mask(key)
        picture = f"data:image/png;base64,{base64.b64encode(png).decode()}"
        return _json({"picture": picture, "isGuess": is_guess, "confidence": confidence})

    @app.post("/api/prepare")
    def prepare(keys: Annotated[list[str], Body(max_length=2)]) -> None:
        workspace.prepare([known(key) for key in keys])

    @app.post("/api/rank")
    def rank() -> Response:
        return _json(workspace.rank())

    @app.get("/")
    @app.get("/{name}")
    def page(name: str = "index.html") -> Response:
        if name not in _PAGE:
            raise HTTPException(404)
        return Response(_PAGE[name].read_bytes(), media_type=_TYPES.get(_PAGE[name].suffix))

    return app
