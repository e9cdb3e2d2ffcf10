"""Every exception and warning that tir_conv raises."""


class Error(Exception):
    """Base of our exceptions."""


class ArgumentError(Error, ValueError):
    """An argument is not valid. The message names it."""


class ScheduleError(Error):
    """No rule can schedule a function for a target. The message gives each rule's reason."""


class CompileError(Error):
    """TVM or the device compiler refused a schedule."""


class DeviceError(Error):
    """The device or its driver failed."""


class KernelFault(DeviceError):
    """The interpreter stopped a kernel that did something undefined."""


class DatabaseError(Error):
    """A tuning database cannot be read or written."""


class NoGpuWarning(UserWarning):
    """There is no suitable GPU, so a kernel is interpreted or a time is estimated."""
