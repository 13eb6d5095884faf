"""The devices that can be named, and what each one's silicon can do."""

from __future__ import annotations

from dataclasses import dataclass

PRECISIONS = ("fp32", "tf32", "fp16", "bf16", "int8", "fp8")
QUANTISED = ("int8", "fp8")
_NEEDS_CAPABILITY = {"fp16": 5.3, "int8": 6.1, "tf32": 8.0, "bf16": 8.0, "fp8": 8.9}


@dataclass(frozen=True)
class Module:
    capability: float
    dla_cores: int  # for a family, the most that any member has
    families: tuple[str, ...] = ()


# A family is a module too: inside a container, it may be all that can be found out.
MODULES = {
    "nano": Module(5.3, 0),
    "tx1": Module(5.3, 0),
    "tx2": Module(6.2, 0),
    "xavier": Module(7.2, 2),
    "agx-xavier": Module(7.2, 2, ("xavier",)),
    "xavier-nx": Module(7.2, 2, ("xavier",)),
    "orin": Module(8.7, 2),
    "agx-orin": Module(8.7, 2, ("orin",)),
    "agx-orin-32gb": Module(8.7, 2, ("agx-orin", "orin")),
    "agx-orin-64gb": Module(8.7, 2, ("agx-orin", "orin")),
    "agx-orin-industrial": Module(8.7, 2, ("agx-orin", "orin")),
    "orin-nx": Module(8.7, 2, ("orin",)),
    "orin-nx-8gb": Module(8.7, 1, ("orin-nx", "orin")),
    "orin-nx-16gb": Module(8.7, 2, ("orin-nx", "orin")),
    "orin-nano": Module(8.7, 0, ("orin",)),
    "orin-nano-4gb": Module(8.7, 0, ("orin-nano", "orin")),
    "orin-nano-8gb": Module(8.7, 0, ("orin-nano", "orin")),
    "thor": Module(11.0, 0),
    "thor-t4000": Module(11.0, 0, ("thor",)),
    "thor-t5000": Module(11.0, 0, ("thor",)),
}
UNKNOWN_JETSON = "unknown-jetson"
DEVICES = ("cpu", "cuda", *MODULES)


def covers(asked: str, module: str) -> bool:
    """Whether `asked` names this module or a family of it."""
    return asked == module or (module in MODULES and asked in MODULES[module].families)


def is_family(name: str) -> bool:
    return any(name in module.families for module in MODULES.values())


def missing_dla(module: str, tensorrt: str | None, offered: int) -> str:
    """For a board whose TensorRT offers fewer DLA cores than the module has, or may have."""
    found = f"TensorRT {tensorrt} offers {offered} DLA core{'' if offered == 1 else 's'}"
    if module in MODULES and not is_family(module):
        return f"{found}, though {module} has {MODULES[module].dla_cores}"
    return f"{found}, and the exact module is unknown (name it with --device)"


def _most_dla_cores(module: str) -> int:
    if module == UNKNOWN_JETSON:
        return 2
    return MODULES[module].dla_cores if module in MODULES else 0


def why_not(module: str, target: str, precision: str, sparse: bool, capability: float | None) -> str | None:
    """Why the silicon cannot run this variant. `capability` is used for device `cuda` alone."""
    if module == "cpu":
        return None
    known = MODULES.get(module)
    capability = known.capability if known else capability
    if target.startswith("dla"):
        cores = _most_dla_cores(module)
        if int(target[3:]) >= cores:
            return f"{module} has {'one DLA core' if cores else 'no DLA'}"
        if precision not in ("fp16", "int8"):
            return f"DLA runs fp16 and int8, not {precision}"
        if sparse and precision != "int8":
            return "DLA has sparse kernels for int8 alone"
    if capability is None:
        return None
    if capability < _NEEDS_CAPABILITY.get(precision, 0) or (precision, capability) == ("int8", 6.2):
        return f"{module} has no {precision}"
    if sparse and capability < 8.0:
        return f"{module} has no 2:4 sparse kernels"
    return None
