"""Python's types as TypeScript's, judged by the real compiler."""

import dataclasses
import enum
from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NamedTuple, NotRequired, TypedDict, TypeVar

import msgspec
import pydantic
import pytest

from hookrun.supervisor import App, Call
from hookrun.supervisor.app.typescript import api_declaration
from support.node import needs_node, type_errors

pytestmark = needs_node

T = TypeVar("T")
SAME = (
    "type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2"
    " ? true : false;\n"
)


class Colour(enum.Enum):
    RED = "red"
    QUOTED = 'a "b"\n'


class Card(msgspec.Struct, tag="card", rename="camel"):
    last_four: str
    added: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))
    note: str | msgspec.UnsetType = msgspec.UNSET


class Cash(msgspec.Struct, tag="cash", omit_defaults=True):
    change: int = 0


class Pair(msgspec.Struct, array_like=True):
    left: int
    right: str = ""


class Point(NamedTuple):
    x: int
    y: int = 0


class Page(msgspec.Struct, Generic[T]):
    items: list[T]


@dataclass
class Tree:
    size: int = 0
    children: "list[Tree]" = field(default_factory=list)


Odd = TypedDict("Odd", {"content-type": str, "1st": NotRequired[int], "new": bool, 'a"b': None})


class Model(pydantic.BaseModel):
    user_id: int = pydantic.Field(alias="userId")
    price: Decimal
    tags: list[str] = pydantic.Field(default_factory=list)
    at: Point | None = None

    @pydantic.computed_field
    def label(self) -> str:
        return "x"


CARD = '{ type: "card"; lastFour: string; added%s: string; note?: string }'
CASH = '{ type: "cash"; change?: number }'
COLOUR = r'"red" | "a \"b\"\n"'
ODD = r'{ "content-type": string; "1st"?: number; "new": boolean; "a\"b": null }'
# A type, how a plugin is given it, and how a plugin may give it if that differs.
CASES = [
    (int | None, "number | null", None),
    (Any, "any", "unknown"),
    (object, "any", "unknown"),
    (bytes, "string", None),
    (Colour, COLOUR, None),
    (Literal[-1, "a", None], '-1 | "a" | null', None),
    (list[int | str], "(number | string)[]", None),
    (frozenset[str], "string[]", None),
    (tuple[int, str], "[number, string]", None),
    (tuple[int, ...], "number[]", None),
    (dict[str, list[bool]], "{ [key: string]: boolean[] }", None),
    (dict[Colour, int], f"{{ [key in {COLOUR}]?: number }}", None),
    (Card | Cash, f"{CARD % ''} | {CASH}", f"{CARD % '?'} | {CASH}"),
    (Pair, "[number, string]", "[number, string?]"),
    (Point, "[number, number]", "[number, number?]"),
    (Page[int], "{ items: number[] }", None),
    (Page[list[Cash]], f"{{ items: {CASH}[][] }}", None),
    (Page[Point], "{ items: [number, number][] }", "{ items: [number, number?][] }"),
    (Tree, "Full", "Sparse"),
    (Odd, ODD, None),
    (make_dataclass("Twin", [("a", int)]), "{ a: number }", None),
    (make_dataclass("Twin", [("b", str)]), "{ b: string }", None),
    *(
        (make_dataclass(name, [("a", int)]), "{ a: number }", None)
        for name in ("Promise", "Request", "string", "Context", "Hooks", "Name", "api", "Größe")
    ),
    (
        Model,
        "{ userId: number; price: string; tags: string[]; at: [number, number] | null;"
        " label: string }",
        "{ userId: number; price: number | string; tags?: string[];"
        " at?: [number, number?] | null }",
    ),
]
TREES = "type Full = { size: number; children: Full[] }; type Sparse = { size?: number; children?: Sparse[] };\n"  # noqa: E501


def echoing(annotation):
    def echo(value):
        return value

    echo.__annotations__ = {"value": annotation, "return": annotation}
    return echo


@pytest.mark.parametrize("lib", ["es2022", "es2022 dom"])
@pytest.mark.parametrize("form", ["module", "global"])
def test_each_type_is_declared_as_it_is_given_and_as_it_is_taken(tmp_path, form, lib):
    app, lines = App("all"), []
    for at, (annotation, given, taken) in enumerate(CASES):
        app.function(f"f{at}")(echoing(annotation))
        lines += [
            f"true satisfies Same<Awaited<ReturnType<typeof api.f{at}>>, {given}>;",
            f"true satisfies Same<Parameters<typeof api.f{at}>[0], {taken or given}>;",
        ]
    head = 'import { api } from "hookrun";' if form == "module" else "export {};"
    files = {
        "types.d.ts": app.types() if form == "module" else api_declaration(app.functions),
        "right.ts": "\n".join([*lines, head, SAME, TREES]),
        "wrong.ts": f"true satisfies Same<ReturnType<typeof api.f0>, Promise<number>>;{head}{SAME}",
    }
    assert list(type_errors(tmp_path, files, lib)) == ["wrong.ts:1"]


def test_any_name_and_signature_can_be_called(tmp_path):
    app = App("odd")

    @app.function("orders.new")
    def new(call: Call, default: int, this: str = "", *function: int | str) -> None: ...

    app.function("orders.2-day.delete")(lambda value: value)
    source = """
        api.orders.new(1);
        api.orders.new(1, "a", 2, "b");
        api.orders["2-day"].delete({}).then((anything) => anything.at.all);
        api.orders.new();
        api.orders.new(1, "a", null);
    """
    files = {"api.d.ts": api_declaration(app.functions), "use.ts": source}
    assert list(type_errors(tmp_path, files)) == ["use.ts:5", "use.ts:6"]


def test_documentation_stays_text(tmp_path):
    doc = "Ends */ export const leak: 1; /* here.\n\n@deprecated \u2028 \0 1\0"

    @dataclass
    class Noted:
        size: Annotated[int, msgspec.Meta(description=doc)]
        glob: str = "*/"

    Noted.__doc__ = doc
    app, body = App("*/"), echoing(Noted)
    body.__doc__ = doc
    app.function("f")(body)
    app.hook("h", Noted, doc=doc)
    app.event("e", Noted, doc=doc)
    files = {"types.d.ts": app.types(), "use.ts": 'import { leak } from "hookrun";'}
    assert list(type_errors(tmp_path, files)) == ["use.ts:1"]
    # The function, the hook, the event, and the class and its field in both directions.
    assert app.types().count(r"Ends *\/ export") == app.types().count(r" * \@deprecated") == 7


@dataclass
class Line:
    sku: str
    quantity: int = 1


@dataclass
class Cart:
    lines: list[Line]
    discount: int = 0
    extras: dict[str, Any] = dataclasses.field(default_factory=dict)


@dataclass
class Rate:
    carrier: Literal["post", "courier"]
    cents: int = 0


def shop():
    app = App("shop")
    app.hook("discount", Cart)
    app.hook("validate", Cart, returns=None, mode="collect")
    app.hook("rates", Cart, returns=Rate, mode="collect")
    app.hook("model", Model)
    app.hook("tree", Tree)
    app.event("order.created", Cart)
    app.function("lines.echo")(echoing(Line))
    return app


CONFIG = {
    "type": "object",
    "properties": {"cents": {"type": "integer", "default": 5}, "code": {"type": "string"}},
}
IMPORTS = (
    'import { api, config, http, log, on, reject, storage } from "hookrun";'
    'import type { Cart, CartInit, Context, Rate } from "hookrun";'
)
RIGHT = """
on("discount", (cart, { config }) => ({ ...cart, discount: cart.discount + config.cents }));
on("discount", () => ({ lines: [{ sku: "a" }], extras: { any: { thing: 1 } } }), { priority: 1 });
on("discount", async (cart) => { if (cart.lines[0].quantity > 9) return { lines: [] }; });
on("discount", (cart: Cart, context: Context): CartInit => cart);
on("discount", () => JSON.parse("{}"));
on("validate", async (cart) => { if (!cart.lines.length) reject("Empty."); });
on("validate", () => reject());
on("rates", (cart) => (cart.discount ? { carrier: "post" } : null));
on("rates", async (): Promise<Rate> => ({ carrier: "courier", cents: 1 }));
on("rates", async () => { if (await storage.keys()) return { carrier: "post" }; });
on("order.created", async (): Promise<unknown> => 1);
on("order.created", () => ({ ignored: true }));
on("model", (model) => ({ ...model, price: 3 }));
on("tree", (tree) => ({ children: [tree] }));
on("order.created", (cart, { delivery, signal, tenant, plugin }) =>
  http.post(`https://a.example/${tenant ?? plugin}`, { type: "json", data: cart },
    { signal, headers: { key: delivery.id, attempt: delivery.attempt } }));
const { value = 0, version } = await storage.get<number>("count");
await storage.compareAndSet("count", version, value + (await api.lines.echo({ sku: "" })).quantity);
log.info((await http.get("https://a.example")).body.trim(), { cents: await config.get("cents") });
"""
WRONG = {
    'on("discount", (cart) => ({ ...cart, discount: cart.totl }));': "totl",
    'on("discount", (cart) => ({ ...cart, discont: 5 }));': "discont",
    'on("discount", async () => ({ lines: [{ sku: "a", quantty: 2 }] }));': "quantty",
    'on("discount", (cart) => { if (cart.discount) return { ...cart, of: 1 }; });': '"of"',
    'on("discount", (cart) => ({ ...cart, discount: "5" }));': "number",
    'on("discount", () => ({ discount: 5 }));': "lines",
    'on("discont", () => {});': "discont",
    'on("discount", (cart, { delivery }) => cart);': "delivery",
    'on("discount", (cart, { config }) => { config.cent; });': "cent",
    'on("discount", (cart, { config }) => { config.code.length; });': "undefined",
    'on("validate", (cart) => cart);': "Cart",
    'on("validate", async () => false);': "boolean",
    'on("rates", () => ({ carrier: "owl" }));': "owl",
    'on("rates", () => ({ carrier: "post", discount: 1 }));': "discount",
    'on("order.created", (cart) => cart.id);': "id",
    "api.lines.echo({ sku: 7 });": "number",
    "api.lines.get(7);": "get",
}


@pytest.mark.parametrize("lib", ["es2022", "es2022 dom"])
def test_a_plugin_passes_and_each_mistake_fails(tmp_path, lib):
    files = {
        "hookrun.d.ts": shop().types(CONFIG),
        "right.ts": IMPORTS + RIGHT,
        "wrong.ts": IMPORTS + "\n".join(WRONG),
    }
    errors = type_errors(tmp_path, files, lib)
    assert list(errors) == [f"wrong.ts:{line + 1}" for line in range(len(WRONG))]
    for message, word in zip(errors.values(), WRONG.values(), strict=True):
        assert word in message
