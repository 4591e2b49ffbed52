"""Puts the fakes in place of tensorrt and pycuda."""

import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

from tests.edge.backends.fake_cuda import Gpu
from tests.edge.backends.fake_tensorrt import VERSIONS, fake_tensorrt


def fake_jetson(monkeypatch, version=VERSIONS[0]):
    """Returns the GPU, to be looked at or broken."""
    gpu = Gpu()
    trt, driver = fake_tensorrt(version, gpu), gpu.driver()
    trt.__spec__ = ModuleSpec("tensorrt", None)
    monkeypatch.setitem(sys.modules, "tensorrt", trt)
    monkeypatch.setitem(sys.modules, "pycuda", SimpleNamespace(driver=driver))
    monkeypatch.setitem(sys.modules, "pycuda.driver", driver)
    return gpu
