"""Holds the backend and the stand-in to NVIDIA's real Python bindings: `nox -s bindings bindings_jetpack5`.

    python tests/bindings.py FOLDER [--jetpack5]

The stand-in refuses whatever it does not define, and the tests run the backend on it. So it is enough to
show that each of its names, enum members and signatures is real, and that it defines all that the backend names.
The bindings import without TensorRT itself once empty libraries answer for it; that needs a C compiler.
"""

import ast
import enum
import inspect
import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

TESTS = Path(__file__).parent
WHEELS = {
    "8.6.1": "tensorrt-bindings",
    "10.3.0": "tensorrt-cu12-bindings",
    "10.16.1.11": "tensorrt-cu12-bindings",
    "11.4.0.106": "tensorrt-cu13-bindings",
}
# These hold all of TensorRT, 1.3 GB together, and exist for Python 3.10 at most.
JETPACK_5_WHEELS = {"8.4.1.5": "nvidia-tensorrt", "8.5.2.2": "tensorrt"}
# The backend chooses its path by whether these exist, so the stand-in must also lack them where the real one does.
PROBED = [
    "BuilderFlag.FP16",
    "BuilderFlag.BF16",
    "NetworkDefinitionCreationFlag.STRONGLY_TYPED",
    "NetworkDefinitionCreationFlag.EXPLICIT_BATCH",
    "OnnxParserFlag.ADJUST_FOR_DLA",
    "IExecutionContext.execute_async_v3",
    "ICudaEngine.device_memory_size_v2",
    "IExecutionContext.nvtx_verbosity",
    "ILayer.metadata",
    "IBuilderConfig.builder_optimization_level",
]


def unpack(requirement, package):
    """The wheel's Python files and its extension module. Any library of TensorRT itself is left out."""
    with tempfile.TemporaryDirectory() as downloads:
        options = ["--quiet", "--no-deps", "--only-binary=:all:", f"--dest={downloads}"]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, requirement], check=True)
        (path,) = Path(downloads).glob("*.whl")
        with zipfile.ZipFile(path) as wheel:
            for name in wheel.namelist():
                if name.endswith((".py", "/tensorrt.so")):
                    target = package / name.partition("/")[2]
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.write_bytes(wheel.read(name))


def install(requirement, folder):
    unpack(requirement, folder / "tensorrt_bindings")  # up to 8.5 the package has the stand-in's name
    module = folder / "tensorrt_bindings" / "tensorrt.so"
    elf = subprocess.check_output(["readelf", "--wide", "--dynamic", "--dyn-syms", module], text=True)
    wanted = {name for name in re.findall(r"GLOBAL +DEFAULT +UND (\w+)\n", elf) if "Py" not in name[:3]}
    source = "".join(f"long {name}(void) {{ return 0; }}\n" for name in wanted)
    for library in set(re.findall(r"\[(libnv\S+)\]", elf)):
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / library], input=source, text=True, check=True
        )


def has(module, dotted):
    for name in dotted.split("."):
        module = getattr(module, name, has)
    return module is not has


def signatures(function):
    """pybind11 writes each overload in the docstring. For each: its arguments' names, and how many are needed."""
    for text in re.findall(rf"(?m)^(?:\d+\. )?{function.__name__}\((.*)\) ->", function.__doc__ or ""):
        arguments = re.split(r", (?=\w+: )", text)
        yield [argument.split(":")[0] for argument in arguments], sum(" = " not in argument for argument in arguments)


def mismatches(ours, real, path):
    """Of every public name of the stand-in."""
    if isinstance(ours, enum.EnumMeta):
        yield from (f"{path}.{name} is not real" for name in ours.__members__ if name not in real.__members__)
    elif inspect.isfunction(ours):
        names = list(inspect.signature(ours).parameters)
        if not any(names == theirs[: len(names)] and len(names) >= needed for theirs, needed in signatures(real)):
            yield f"{path}{names} fits none of {list(signatures(real))}"
    elif inspect.ismodule(ours) or inspect.isclass(ours):
        for name, member in vars(ours).items():
            made_by_users = name == "__init__" and path.split(".")[-1] in ("Builder", "Runtime", "OnnxParser")
            if (name.startswith("_") and not made_by_users) or inspect.ismodule(member):
                continue
            if hasattr(real, name):
                yield from mismatches(member, getattr(real, name), f"{path}.{name}")
            else:
                yield f"{path}.{name} is not real"


def named_by_backend():
    """Each `trt.Class` and `trt.Enum.MEMBER`, and the methods called on TensorRT's objects."""
    owners = [
        "builder",
        "network",
        "config",
        "parser",
        "profile",
        "engine",
        "_engine",
        "context",
        "_context",
        "_runtime",
        "layer",
        "inspector",
    ]
    chains, members = set(), set()
    for path in (TESTS.parent / "pytest_jetson" / "worker").glob("trt_*.py"):
        text = path.read_text()
        chains.update(re.findall(r"\btrt\.([A-Z]\w+(?:\.[A-Z]\w+)?|init_\w+)", text))
        for node in ast.walk(ast.parse(text)) if path.stem in ("trt_build", "trt_calibrate", "trt_run") else ():
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", getattr(node.value, "attr", "")) in owners:
                members.add(node.attr)
    return chains, members


def compare():
    import tensorrt as ours
    import tensorrt_bindings as real

    problems = list(mismatches(ours, real, "trt"))
    problems += [f"{name} must exist in both or neither" for name in PROBED if has(ours, name) != has(real, name)]
    if real.Dims((2, -1))[:] != (2, -1):
        problems.append("a slice of a Dims is not its sizes")
    classes = [member for member in vars(ours).values() if inspect.isclass(member)]
    chains, members = named_by_backend()
    offered = [name for name in chains if has(ours, name)] + [m for m in members if any(hasattr(c, m) for c in classes)]
    print(json.dumps({"problems": problems, "offered": offered}))


def main(root, wheels):
    unseen, failed = set.union(*named_by_backend()), 0
    total = len(unseen)
    for version, name in wheels.items():
        folder = root / version
        install(f"{name}=={version}", folder)
        (folder / "simulation.json").write_text(json.dumps({"tensorrt": version, "dla_cores": 0}))
        paths = {"LD_LIBRARY_PATH": str(folder), "PYTHONPATH": f"{folder}:{TESTS / 'simulator'}"}
        environment = {**os.environ, **paths, "PYTEST_JETSON_SYSROOT": str(folder)}
        found = json.loads(subprocess.check_output([sys.executable, __file__], env=environment))
        unseen -= set(found["offered"])
        failed += len(found["problems"])
        print(f"{version}: {len(found['offered'])} of the backend's {total} names", *found["problems"], sep="\n  ")
    print(f"in none of these: {sorted(unseen)}")
    # The backend also names what came after JetPack 5.
    return bool(failed or (unseen and wheels is WHEELS))


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(main(Path(sys.argv[1]).absolute(), JETPACK_5_WHEELS if "--jetpack5" in sys.argv else WHEELS))
    compare()
