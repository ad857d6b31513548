"""The `annotate` verb."""

import socket
from pathlib import Path

import uvicorn

from popout.annotation.server import create_app
from popout.annotation.workspace import Workspace
from popout.data.dataset import open_dataset
from popout.data.depth import DepthOptions, Intrinsics, Near
from popout.labeling.labeler import Labeler
from popout.labeling.sam import sam_folder
from popout.prediction.detector import Detector
from popout.runtime.errors import PopoutError
from popout.runtime.progress import say


def annotate(
    data: str | Path,
    *,
    port: int = 8765,
    sam: str | Path | None = None,
    model: str | Path | None = None,
    device: str | None = None,
    depth_near: Near | None = None,
    depth_scale: float | None = None,
    intrinsics: Intrinsics | None = None,
) -> None:
    """Serves a page on 127.0.0.1 for drawing `data`'s scribbles, until interrupted."""
    dataset = open_dataset(
        data, ["depth", "scribble"], DepthOptions(depth_near, depth_scale, intrinsics)
    )
    labeler = Labeler(sam=sam, device=device)
    sam_folder(labeler.config.sam)  # a download or a wrong name belongs in the terminal
    detector = Detector(model, device=device)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise PopoutError(
            f"port {port} cannot be used ({error.strerror}); choose another --port"
        ) from error
    with listener:
        port = listener.getsockname()[1]
        app = create_app(Workspace(dataset, labeler, detector), port)
        say(
            *dataset.problems,
            *dataset.notes,
            f"Open http://127.0.0.1:{port} and press Ctrl+C here when done",
        )
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
