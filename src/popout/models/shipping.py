"""Where the model that comes with the package lies, and what names it."""

from pathlib import Path

SHIPPED = Path(__file__).parent / "shipped"
SHIPPED_ONNX = SHIPPED / "model.onnx"


def is_shipped(name: str | Path | None) -> bool:
    """None or "shipped", unless the user has a folder of that name."""
    return name is None or (name == "shipped" and not Path(name).exists())
