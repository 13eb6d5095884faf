"""Short checksums that serve as keys."""

from __future__ import annotations

import hashlib
import json
from typing import Any

from .codec import encode
from .frames import Arrays


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(encode(parts), sort_keys=True).encode()).hexdigest()[:32]


def digest_arrays(arrays: Arrays) -> str:
    return digest({name: (a.dtype.str, a.shape, hashlib.sha256(a.tobytes()).hexdigest()) for name, a in arrays.items()})
