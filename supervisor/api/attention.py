"""What needs somebody. Unlike `status`, it reads no more in a large home than in a small one."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Final

from msgspec.structs import asdict

from hookrun.journal.store.delivery_reports import delivery_concerns
from hookrun.journal.store.tenants import dead_letters_by_tenant, held_plugins, tenant_name
from hookrun.journal.writer.operation import Database
from hookrun.protocol.codes import PostCode, RuntimeCode
from hookrun.protocol.keys import DEFAULT_TENANT, hookctl, id_of, tenant_of
from hookrun.protocol.tasks import Concern, Notice
from hookrun.supervisor.api.status import check_confinement, home_warnings, inbox_backlog
from hookrun.supervisor.api.view import View
from hookrun.supervisor.plugins.health import Checkup

_TENANTS_NAMED: Final = 5


def gather_concerns(view: View, tenant: str) -> list[Concern]:
    checkup = Checkup(view.db, view.home)
    version = view.settings.packages.motrix_version
    own = _concerns(checkup.of_tenant(tenant, version)) + delivery_concerns(view.db, tenant)
    if tenant != DEFAULT_TENANT:
        return own
    return [
        *_concerns(checkup.of_home()),
        *own,
        *_of_tenants(dead_letters_by_tenant(view.db)),
        *_of_tenants_plugins(view.db),
        *_concerns(home_warnings(view, inbox_backlog(view), check_confinement(view)[1])),
    ]


def _concerns(notices: Iterable[Notice]) -> list[Concern]:
    return [Concern(**asdict(notice)) for notice in notices]


def _of_tenants(counts: dict[str, int]) -> list[Concern]:
    code = PostCode.DEAD_LETTER.value
    advice = "Mend the cause, then run `hookctl --tenant NAME deliveries replay`."
    concerns = [
        Concern(code=code, message=f"{count} dead letter(s). {advice}", tenant=name, count=count)
        for name, count in islice(counts.items(), _TENANTS_NAMED)
    ]
    if rest := sum(islice(counts.values(), _TENANTS_NAMED, None)):
        message = f"Other tenants have {rest} dead letter(s). `hookctl tenants list` shows which."
        concerns.append(Concern(code=code, message=message, count=rest))
    return concerns


def _of_tenants_plugins(db: Database) -> Iterator[Concern]:
    held = held_plugins(db)
    for key, waiting in held[:_TENANTS_NAMED]:
        plugin = id_of(key)
        if waiting:
            code, errors = PostCode.RETRYABLE.value, f"deliveries list --plugin {plugin}"
            message = f"Paused after repeated failures. {hookctl(errors, key)} shows the errors."
        else:
            code, message = RuntimeCode.QUARANTINED.value, "It is in quarantine."
        name = tenant_name(db, tenant_of(key))
        yield Concern(code=code, message=message, plugin_id=plugin, tenant=name, count=waiting)
    if rest := held[_TENANTS_NAMED:]:
        code = PostCode.RETRYABLE.value if rest[0][1] else RuntimeCode.QUARANTINED.value
        message = f"{len(rest)} more of the tenants' plugins are paused or in quarantine."
        yield Concern(code=code, message=message, count=sum(waiting for _, waiting in rest))
