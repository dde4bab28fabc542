"""Fixtures that the emulator's Python tests share."""

import pytest

import acl


@pytest.fixture
def npu(build):
    """Device 0. What a test allocates through it is freed afterwards."""
    device = acl.load(build)
    yield device
    device.free_all()
