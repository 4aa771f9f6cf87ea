"""CLDR's data for the guest's `Intl`, from Babel, as JSON values. The guest does the formatting.

Every function blocks, and takes a locale by the `name` that `find` gave.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any, Final

from babel import localedata
from babel.core import get_global

from hookrun.supervisor.lookups import supplements

# Babel keeps each locale that it has read, at about 1 MB, and there are over a thousand.
_KEPT_LOCALES: Final = 16
_STYLES: Final = ("full", "long", "medium", "short")
_TIME_UNITS: Final = ("second", "minute", "hour", "day", "week", "month", "quarter", "year")
# Where a unit has no pattern of one width, those to try next.
_UNIT_WIDTHS: Final = {
    "long": ("long", "short"),
    "short": ("short",),
    "narrow": ("narrow", "short"),
}
# A list's patterns are those of "standard", overlaid with each of these that the locale has.
_LISTS: Final = {
    "standard": (),
    "standard-short": ("standard-short",),
    "standard-narrow": ("standard-short", "standard-narrow"),
    "or": ("or",),
    "or-short": ("or", "or-short"),
    "or-narrow": ("or", "or-short", "or-narrow"),
    "unit": ("standard-short", "unit-short", "unit"),
    "unit-short": ("standard-short", "unit-short"),
    "unit-narrow": ("standard-short", "unit-short", "unit-narrow"),
}

_read: set[str] = set()


def find(tag: str) -> dict[str, str] | None:
    """The locale that serves a tag of language, script and region, or the most of it there is."""
    parts = tag.split("-")
    while parts:
        language, script, region = _split(parts)
        _, likely_script, _ = _split(likely("-".join(parts)).split("-"))
        usual = likely_script == _split(likely(language).split("-"))[1]
        names = [[language, script or likely_script, region]] if region or script else []
        names += [[language, region]] if usual else []
        for name in ("_".join(filter(None, each)) for each in names):
            if name in _names():
                return {
                    "tag": "-".join(parts),
                    "name": name,
                    "numberingSystem": _data(name)["default_numbering_system"],
                    "calendar": supplements.of(supplements.CALENDARS, name, "gregory"),
                }
        parts.pop()
    return None


def likely(tag: str) -> str:
    """The tag with the script and the region that most of its speakers have."""
    language, script, region = _split(tag.split("-"))
    table = get_global("likely_subtags")
    for key in (language, script, region), (language, script), (language, region), (language,):
        if all(key) and (found := table.get("_".join(key))):
            best = _split(found.split("_"))
            return "-".join([best[0], script or best[1], region or best[2]])
    return tag


def week(tag: str) -> dict[str, object]:
    """Days count from Monday, which is 1. They go by the region, whatever the language."""
    ending = f"_{_split(tag.split('-'))[2]}"
    name = min((each for each in _names() if each.endswith(ending)), default="root")
    days = _data(name)["week_data"]
    weekend = sorted({days["weekend_start"] + 1, days["weekend_end"] + 1})
    return {"firstDay": days["first_day"] + 1, "weekend": weekend, "minimalDays": days["min_days"]}


def plurals(name: str) -> dict[str, object]:
    forms = {"cardinal": "plural_form", "ordinal": "ordinal_form"}
    data = _data(name)
    return {kind: data[key].abstract if key in data else [] for kind, key in forms.items()}


def numbers(name: str, system: str) -> dict[str, object]:
    data = _data(name)
    symbols = {**data["number_symbols"]["latn"], **data["number_symbols"].get(system, {})}
    for_money = {"group": symbols.get("currencyGroup"), "decimal": symbols.get("currencyDecimal")}
    short = _by_magnitude(data["compact_decimal_formats"]["short"])
    return {
        "symbols": symbols,
        "currencySymbols": {key: symbol for key, symbol in for_money.items() if symbol},
        "minimumGrouping": supplements.of(supplements.MINIMUM_GROUPING, name, 1),
        "patterns": {
            "decimal": data["decimal_formats"][None].pattern,
            "percent": data["percent_formats"][None].pattern,
            **_plain(data["currency_formats"]),
        },
        "currencyNames": {"other": "{0} {1}", **_plain(data["currency_unit_patterns"])},
        "compact": {
            "short": short,
            "long": _by_magnitude(data["compact_decimal_formats"].get("long", {})) or short,
            "currency": _by_magnitude(data["compact_currency_formats"]["short"]),
        },
    }


def currency(name: str, code: str) -> dict[str, object]:
    data, fractions = _data(name), get_global("currency_fractions")
    symbol = data["currency_symbols"].get(code, code)
    return {
        "digits": fractions.get(code, fractions["DEFAULT"])[0],
        "symbol": symbol,
        "narrowSymbol": supplements.narrow_symbol(code, symbol),
        "names": {
            "other": data["currency_names"].get(code, code),
            **data["currency_names_plural"].get(code, {}),
        },
    }


def unit(name: str, identifier: str, width: str) -> dict[str, str] | None:
    """By plural category, the pattern for a unit or for one unit per another."""
    data = _data(name)

    def patterns(wanted: str) -> dict[str, str]:
        key = next((key for key in data["unit_patterns"] if key.partition("-")[2] == wanted), None)
        widths = data["unit_patterns"][key] if key else {}
        return next((_plain(widths[each]) for each in _UNIT_WIDTHS[width] if each in widths), {})

    parts = identifier.split("-per-")
    if len(parts) > 2 or not set(parts) <= set(supplements.UNITS):
        return None
    if whole := patterns(identifier):
        return whole
    over, under = map(patterns, parts)
    joiners = data["compound_unit_patterns"]["per"]
    joiner = next(joiners[each]["compound"] for each in _UNIT_WIDTHS[width] if each in joiners)
    singular = under.get("one", under["other"]).replace("{0}", "").strip()
    per = under.get("per") or joiner.replace("{1}", singular)
    return {plural: per.replace("{0}", pattern) for plural, pattern in over.items()}


def dates(name: str) -> dict[str, object]:
    data = _data(name)
    plus, minus, separator = list(supplements.of(supplements.OFFSET_SIGNS, name, "+-:"))
    rules = data.get("day_period_rules", {}).get(None, {})
    joiners = {**data["datetime_formats"], **data["datetime_formats_relative"]}
    return {
        "eras": _lists(data["eras"]),
        "months": {context: _lists(widths) for context, widths in data["months"].items()},
        "weekdays": {context: _lists(widths) for context, widths in data["days"].items()},
        "dayPeriods": _plain(data["day_periods"]["format"]),
        "periodOfHour": [_period(rules, hour * 3600) for hour in range(24)],
        "dateStyles": {style: data["date_formats"][style].pattern for style in _STYLES},
        "timeStyles": {style: data["time_formats"][style].pattern for style in _STYLES},
        "joiners": joiners,
        "skeletons": _plain(data["datetime_skeletons"]) | supplements.SKELETONS.get(name, {}),
        "offsets": {
            "gmt": data["zone_formats"]["gmt"],
            "plus": plus,
            "minus": minus,
            "separator": separator,
        },
    }


def zone_names(name: str, zone: str) -> dict[str, object]:
    """By width and season, today's names of a zone, and a name made of its place."""
    data = _data(name)
    zone = get_global("zone_aliases").get(zone, zone)
    own = data["time_zones"].get(zone, {})
    shared = data["meta_zones"].get(get_global("meta_zones").get(zone), {})
    names: dict[str, object] = {}
    for width in ("short", "long"):
        both = {**shared.get(width, {}), **own.get(width, {})}
        # CLDR marks a name that a locale withdraws with empty sets.
        names[width] = {season: text for season, text in both.items() if "∅" not in text}
    country = get_global("zone_territories").get(zone, "001")
    if country != "001":
        is_whole = len(get_global("territory_zones").get(country, ())) == 1
        city = own.get("city") or zone.rpartition("/")[2].replace("_", " ")
        place = data["territories"].get(country, country) if is_whole else city
        names["place"] = data["zone_formats"]["region"] % place
    return names


def phrases(name: str) -> dict[str, object]:
    data = _data(name)
    fields = [unit + width for unit in _TIME_UNITS for width in ("", "-short", "-narrow")]
    return {
        "relative": {field: _plain(data["date_fields"][field]) for field in fields},
        "lists": {
            style: {
                place: pattern
                for key in ("standard", *keys)
                for place, pattern in data["list_patterns"].get(key, {}).items()
            }
            for style, keys in _LISTS.items()
        },
    }


def currencies() -> list[str]:
    return sorted(get_global("all_currencies"))


@cache
def _names() -> frozenset[str]:
    return frozenset(localedata.locale_identifiers())


def _data(name: str) -> Mapping[str, Any]:
    if name != "root" and name not in _names():
        raise KeyError(name)
    if name not in _read and len(_read) >= _KEPT_LOCALES:
        _read.clear()
        localedata.clear_caches()
    _read.add(name)
    data: Any = localedata.get_locale_data(name)
    return data  # type: ignore[no-any-return]


def _split(parts: list[str]) -> tuple[str, str, str]:
    """The language, the script and the region."""
    language, *rest = parts
    script = rest.pop(0) if rest and len(rest[0]) == 4 else ""
    return language, script, "".join(rest[:1])


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(member) for key, member in value.items()}
    return getattr(value, "pattern", value)


def _lists(widths: Mapping[str, Mapping[int, str]]) -> dict[str, list[str]]:
    return {width: [names[key] for key in sorted(names)] for width, names in widths.items()}


def _by_magnitude(by_plural: Mapping[str, Mapping[str, Any]]) -> list[dict[str, str]]:
    """From 1 up by powers of ten, the patterns by plural category."""
    powers = range(max(map(len, by_plural.get("other", ())), default=0))
    return [
        {
            plural: patterns[str(10**power)].pattern
            for plural, patterns in by_plural.items()
            if str(10**power) in patterns
        }
        for power in powers
    ]


def _period(rules: Mapping[str, Any], second: int) -> str | None:
    for period, spans in rules.items():
        for start, end in ((span["from"], span["before"]) for span in spans if "from" in span):
            if start <= second < end or (end <= start and not end <= second < start):
                return period
    return None
