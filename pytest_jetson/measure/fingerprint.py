"""What a measurement was taken of: checksums and options. Nothing is run or downloaded to find them."""

from __future__ import annotations

import dataclasses
import hashlib
import sys
from pathlib import Path

from ..data.paths import Use, data_files
from ..devices import QUANTISED
from ..errors import JetsonError
from ..files import sha256
from ..suite.matrix import Variant
from ..suite.schema import Settings
from ..suite.suite import Suite
from ..worker.digests import digest

EXTERNAL = "external data "


def factory_path(suite: Suite) -> list[str]:
    return [str(suite.path.parent), *(entry for entry in sys.path if entry), str(Path.cwd())]


def factory_checksum(suite: Suite) -> str | None:
    """Of the declaration and the module's code, whatever its line endings."""
    declaration = suite.document.model.factory or ""
    module = declaration.split(":")[0].replace(".", "/")
    for folder in factory_path(suite):
        for path in (Path(folder, f"{module}.py"), Path(folder, module, "__init__.py")):
            if path.is_file():
                return hashlib.sha256(declaration.encode() + path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
    return None


def model_keys(suite: Suite, variant: Variant) -> tuple[str, str | None]:
    """The `[model]` keys of the variant's fp32 model, and of the user's Q/DQ model if it takes one."""
    model = suite.document.model
    own = (
        "sparse_path"
        if variant.sparse and model.sparse_path
        else "path"
        if model.path
        else "url"
        if model.url
        else "factory"
    )
    quantised = "sparse_int8_path" if variant.sparse else "int8_path"
    return own, quantised if variant.precision == "int8" and getattr(model, quantised) else None


class Fingerprints:
    """For one suite. A file that is absent has no entry, since nothing is known of it."""

    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self._known: dict[tuple[str, ...], str | None] = {}

    def file(self, path: str) -> str | None:
        if ("file", path) not in self._known:
            found = self.suite.file(path)
            self._known["file", path] = sha256(found) if found.is_file() else None
        return self._known["file", path]

    def _model(self, key: str) -> str | None:
        model = self.suite.document.model
        if key == "factory":
            if ("factory",) not in self._known:
                self._known["factory",] = factory_checksum(self.suite)
            return self._known["factory",]
        return (None if key == "url" else self.file(getattr(model, key))) or (
            model.sha256 if key in ("path", "url") else None
        )

    def inputs(self, variant: Variant, purpose: Use) -> str | None:
        inputs = self.suite.document.inputs
        patterns = {
            name: (purpose is Use.CALIBRATION and spec.calibration) or spec.data for name, spec in inputs.items()
        }
        memo = (purpose, *(variant.fill(pattern) for each in patterns.values() for pattern in each))
        if memo not in self._known:
            try:
                self._known[memo] = digest(
                    {
                        name: [
                            spec.shape,
                            None if patterns[name] else spec.range,
                            spec.image and dataclasses.asdict(spec.image),
                            [sha256(path) for path in data_files(self.suite, variant, patterns[name])],
                        ]
                        for name, spec in inputs.items()
                    }
                )
            except JetsonError:
                self._known[memo] = None
        return self._known[memo]

    def of(self, variant: Variant, settings: Settings) -> dict[str, str]:
        model = self.suite.document.model
        build = settings.build
        own, quantised = model_keys(self.suite, variant)
        calibrated = variant.precision in QUANTISED
        found = {
            "model": self._model(own),
            "Q/DQ model": quantised and self._model(quantised),
            "inputs": self.inputs(variant, Use.DATA),
            "accuracy.samples": str(settings.accuracy.samples or "all"),
            "calibration data": self.inputs(variant, Use.CALIBRATION) if calibrated else None,
            "calibration cache": self.file(variant.fill(build.calibration_cache))
            if calibrated and build.calibration_cache
            else None,
            "reference": model.reference and self.file(variant.fill(model.reference)),
            "engine": build.engine and self.file(variant.fill(build.engine)),
        }
        return {name: checksum for name, checksum in found.items() if checksum}

    def options(self, variant: Variant, settings: Settings) -> dict[str, str]:
        """The settings that change the engine, where they are not the default."""
        model = self.suite.document.model
        build = settings.build
        calibrated = variant.precision in QUANTISED
        own, quantised = model_keys(self.suite, variant)
        found = {
            "outputs": ", ".join(model.outputs),
            "plugins": ", ".join(Path(path).name for path in model.plugins),
            "workspace_mb": build.workspace_mb,
            "profile": ", ".join(f"{axis} {list(sizes)}" for axis, sizes in sorted(build.profile.items())),
            "keep_fp32": variant.precision != "fp32" and ", ".join(build.keep_fp32),
            "dense_layers": variant.sparse and own != "sparse_path" and ", ".join(model.dense_layers),
            "calibrator": calibrated and build.calibrator != "entropy" and build.calibrator,
            "calibration_samples": calibrated and build.calibration_samples != 512 and build.calibration_samples,
            "calibration_cache": calibrated and build.calibration_cache and "given",
            "int8_path": quantised and "given",
            "engine": build.engine and "given",
            "reference": model.reference and "given",
        }
        return {name: str(value) for name, value in found.items() if value}

    def differences(self, variant: Variant, settings: Settings, recorded: dict[str, str]) -> list[str]:
        """The names of what is known both then and now, and differs."""
        now = self.of(variant, settings)
        now.update(
            {
                name: self.file(name[len(EXTERNAL) :]) or old
                for name, old in recorded.items()
                if name.startswith(EXTERNAL)
            }
        )
        return [name for name, checksum in recorded.items() if now.get(name, checksum) != checksum]
