"""Sends one notification through Apprise, and reports on each URL in words of our own.

Apprise and the libraries beneath it quote URLs in their logs and errors, so none of those leave.
"""

import logging
import os
import re
import ssl
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import apprise
import certifi

from hookrun.sandbox_worker.programs.channel import Channel

_TYPES = {"success": "success", "warning": "warning", "error": "failure"}
# Where a zero-width space keeps a chat from reading the text as a mention.
_IN_A_MENTION = re.compile(r"(?<=@)(?=(?:everyone|here|channel|all|room)\b)|(?<=<)(?=[@!])")


def main(parent: str) -> None:
    logging.disable()
    channel = Channel(parent)
    order = channel.receive()
    if order["proxy"]:
        os.environ["ALL_PROXY"] = order["proxy"]
    # The second is for the services that do not use `requests`, such as mail.
    os.environ["REQUESTS_CA_BUNDLE"] = os.environ["SSL_CERT_FILE"] = _authorities(order["ca_file"])
    services = [apprise.Apprise.instantiate(url) for url in order["urls"]]
    with ThreadPoolExecutor(len(services)) as pool:
        places = {pool.submit(_problem, each, order): at for at, each in enumerate(services)}
        for sent in as_completed(places):
            channel.send([places[sent], "failed" if sent.exception() else sent.result()])


def _problem(service: Any, order: dict[str, Any]) -> str | None:
    if service is None:
        return "is not a URL that Apprise can use"
    title, body = (_IN_A_MENTION.sub("\u200b", order[part]) for part in ("title", "body"))
    sent = apprise.Apprise(service).notify(
        # Apprise refuses a message with no body.
        body=body or title,
        title=title if body else "",
        notify_type=_TYPES.get(order["icon"], "info"),
        body_format="text",
    )
    return None if sent else "could not be reached, or refused it"


def _authorities(ca_file: str | None) -> str:
    """One file of the system's, certifi's and the operator's, since `requests` takes only one."""
    bundle = os.memfd_create("authorities")
    for path in filter(None, (ssl.get_default_verify_paths().cafile, certifi.where(), ca_file)):
        with open(path, "rb") as file:
            os.write(bundle, file.read() + b"\n")
    return f"/proc/self/fd/{bundle}"
