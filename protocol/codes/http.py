"""Codes with which a guest's HTTP request is rejected."""

from enum import StrEnum


class HttpCode(StrEnum):
    INVALID_URL = "plugin.http.invalid_url"
    SCHEME_NOT_ALLOWED = "plugin.http.scheme_not_allowed"
    HOST_NOT_PERMITTED = "plugin.http.host_not_permitted"
    GUEST_PROXY_NOT_ALLOWED = "plugin.http.guest_proxy_not_allowed"
    RESPONSE_TYPE_REQUIRED = "plugin.http.response_type_required"
    TIMEOUT = "plugin.http.timeout"
    ABORTED = "plugin.http.aborted"
    NETWORK = "plugin.http.network"
    REDIRECT_NOT_ALLOWED = "plugin.http.redirect_not_allowed"
    TOO_MANY_REDIRECTS = "plugin.http.too_many_redirects"
    RESPONSE_TOO_LARGE = "plugin.http.response_too_large"
    ADDRESS_REFUSED = "host.address_refused"
    BUFFER_FULL = "host.http_buffer_full"
