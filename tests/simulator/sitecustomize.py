"""With this folder on PYTHONPATH, loading libcudart or libcuda gives a stand-in, unless the GPU is to be real."""

import ctypes
import importlib
import os

_load = ctypes.CDLL
_STAND_INS = {"libcudart": "cudart", "libcuda": "driver"}


class _Library(_load):
    def __new__(cls, name, *arguments, **options):
        module = _STAND_INS.get(os.path.basename(str(name)).partition(".")[0])
        if not module or importlib.import_module("simulation").SETTINGS.get("real_kernels"):
            return _load(name, *arguments, **options)
        return importlib.import_module(module).load(name)


ctypes.CDLL = _Library
if os.path.exists(os.path.join(os.environ.get("PYTEST_JETSON_SYSROOT", ""), "simulation.json")):
    importlib.import_module("simulation").hold_for_the_gpu(0)  # the process before this one has ended
