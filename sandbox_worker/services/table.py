"""Each service by its name. Arguments and results are JSON values, with bytes as base64."""

import os
from collections.abc import Callable
from urllib.parse import parse_qsl

from hookrun.sandbox_worker.services import text, urls
from hookrun.sandbox_worker.services.compression import Compression
from hookrun.sandbox_worker.services.spool import Spool
from hookrun.sandbox_worker.services.subtle import Subtle
from hookrun.sandbox_worker.services.zones import Zones


def build_services(look_up: Callable[[str, str], bytes]) -> dict[str, Callable[..., object]]:
    """`look_up` asks the supervisor for a table's entry, as JSON."""
    spool = Spool()
    compression = Compression(spool)
    return {
        "random": os.urandom,
        "url.parse": urls.parse,
        "url.get": urls.get_field,
        "url.set": urls.set_field,
        # ada_url raises on an escape that is not UTF-8, where the standard wants U+FFFD.
        "query.parse": lambda query: parse_qsl(query, keep_blank_values=True),
        "utf8.encode": str.encode,
        "text.decode": text.decode,
        "spool.write": spool.write,
        "spool.read": spool.read,
        "subtle": Subtle(spool).perform,
        "zlib.expand": compression.expand,
        "zlib.open": compression.open,
        "zlib.run": compression.run,
        "zlib.close": compression.close,
        "zone.at": Zones(look_up).at,
    }
