"""Names for NumPy's array types, and values without them."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


def plain(value: Any) -> Any:
    """As lists, dicts, numbers and text, which a checkpoint can hold without being able to run code."""
    return json.loads(json.dumps(value, default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item)))
