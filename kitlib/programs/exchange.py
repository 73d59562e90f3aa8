"""Carry outcomes from a release to the host. Unlike torch.save, equal data gives equal bytes."""

from __future__ import annotations

import io
import json
from typing import Any

import numpy as np
import torch


def pack(data: Any) -> bytes:
    """JSON data with tensors in it, as an .npz file."""
    arrays: dict[str, Any] = {}

    def store(value: Any) -> dict[str, str]:
        tensor = value if isinstance(value, torch.Tensor) else torch.tensor(value)
        name, dtype = f"tensor_{len(arrays)}", str(tensor.dtype).partition(".")[2]
        if tensor.is_floating_point() and tensor.element_size() < 4:  # NumPy lacks most of these
            tensor = tensor.float()
        arrays[name] = tensor.clone().numpy()
        return {"__tensor__": name, "dtype": dtype}

    text = json.dumps(data, default=store)
    file = io.BytesIO()
    np.savez(file, json=np.frombuffer(text.encode(), np.uint8), **arrays)
    return file.getvalue()


def unpack(packed: bytes) -> Any:
    arrays = np.load(io.BytesIO(packed))

    def load(entry: dict[str, Any]) -> Any:
        if "__tensor__" not in entry:
            return entry
        return torch.from_numpy(arrays[entry["__tensor__"]]).to(getattr(torch, entry["dtype"]))

    return json.loads(arrays["json"].tobytes(), object_hook=load)
