"""Every error code. Codes are stable, and our own start with `host.`.

`make reference` writes the manual's tables from the comment above each code, under a heading that
is the first sentence of its class's docstring.
"""

from hookrun.protocol.codes.calls import CapabilityCode, FfmpegCode, FileCode, HttpCode, ReleaseCode
from hookrun.protocol.codes.downloads import FinalizeCode, IngestCode
from hookrun.protocol.codes.faults import CODES, Code, Fault
from hookrun.protocol.codes.host import HostCode, PostCode, Reason, StorageCode, TenantCode
from hookrun.protocol.codes.packages import (
    ConfigCode,
    GrantCode,
    InstallCode,
    KubernetesCode,
    ManifestCode,
)
from hookrun.protocol.codes.plugins import (
    CommandCode,
    FunctionCode,
    HookCode,
    RuntimeCode,
    SandboxCode,
)

__all__ = [
    "CODES",
    "CapabilityCode",
    "Code",
    "CommandCode",
    "ConfigCode",
    "Fault",
    "FfmpegCode",
    "FileCode",
    "FinalizeCode",
    "FunctionCode",
    "GrantCode",
    "HookCode",
    "HostCode",
    "HttpCode",
    "IngestCode",
    "InstallCode",
    "KubernetesCode",
    "ManifestCode",
    "PostCode",
    "Reason",
    "ReleaseCode",
    "RuntimeCode",
    "SandboxCode",
    "StorageCode",
    "TenantCode",
]
