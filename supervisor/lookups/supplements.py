"""The few facts of CLDR and ECMA-402 that the guest's `Intl` needs and Babel does not carry."""

from collections.abc import Mapping
from typing import Final, TypeVar

T = TypeVar("T")


def _by_key(groups: Mapping[T, str]) -> dict[str, T]:
    return {key: value for value, keys in groups.items() for key in keys.split()}


# How many digits must come before a group separator for there to be one.
MINIMUM_GROUPING: Final = _by_key(
    {
        1: "es_419 es_AR es_BO es_BR es_BZ es_CL es_CO es_CR es_CU es_DO es_EC es_GT es_HN es_MX "
        "es_NI es_PA es_PE es_PR es_PY es_SV es_US es_UY es_VE",
        2: "be bg es et hu hy ia ie it ka lv pl pt_CH pt_CV pt_GQ pt_GW pt_LU pt_MO pt_MZ pt_PT "
        "pt_ST pt_TL ru_UA sl sq",
        3: "ee",
    }
)
CALENDARS: Final = _by_key(
    {"buddhist": "th shn_TH", "persian": "ckb_IR fa lrc mzn ps uz_Arab", "gregory": "lrc_IQ ps_PK"}
)
# An offset's plus, its minus, and what parts its hours from its minutes.
OFFSET_SIGNS: Final = _by_key({"+-.": "da fi id si sl", "+−:": "et fa fr lt se sv", "+–:": "eu"})
# Babel takes CLDR's alternative patterns here for the usual ones, and so puts the day first.
SKELETONS: Final = {
    "en_CA": {
        "Md": "MM-dd",
        "MEd": "E, MM-dd",
        "MMdd": "MM-dd",
        "yMd": "y-MM-dd",
        "yMEd": "E, y-MM-dd",
    }
}
UNITS: Final = (
    *("acre", "bit", "byte", "celsius", "centimeter", "day", "degree", "fahrenheit"),
    *("fluid-ounce", "foot", "gallon", "gigabit", "gigabyte", "gram", "hectare", "hour", "inch"),
    *("kilobit", "kilobyte", "kilogram", "kilometer", "liter", "megabit", "megabyte", "meter"),
    *("microsecond", "mile", "mile-scandinavian", "milliliter", "millimeter", "millisecond"),
    *("minute", "month", "nanosecond", "ounce", "percent", "petabyte", "pound", "second", "stone"),
    *("terabit", "terabyte", "week", "yard", "year"),
)
_NARROW_SYMBOLS: Final = _by_key(
    {
        "$": "ARS AUD BBD BMD BND BSD BZD CAD CLP COP CUC CUP DOP FJD GYD HKD JMD KYD LRD MXN NAD "
        "NZD SBD SGD SRD TTD TWD USD UYU XCD",
        "£": "FKP GBP GIP SHP SSP SYP",
        "¥": "CNY JPY",
        "₩": "KPW KRW",
        "kr": "DKK ISK NOK SEK",
        "Rs": "LKR MUR NPR PKR",
    }
) | {
    entry[:3]: entry[3:]
    for line in (
        "AFN؋ AMD֏ AOAKz AZN₼ BAMKM BDT৳ BOBBs BRLR$ BWPP CRC₡ CZKKč EGPE£ EUR€ GEL₾ GHSGH₵ GNFFG",
        "GTQQ HNLL HUFFt IDRRp ILS₪ INR₹ KGS⃀ KHR៛ KMFCF KZT₸ LAK₭ LBPL£ MGAAr MMKK MNT₮ MYRRM",
        "NGN₦ NIOC$ PHP₱ PLNzł PYG₲ RONlei RUB₽ RWFRF STNDb THB฿ TOPT$ TRY₺ UAH₴ VND₫ ZARR ZMWZK",
    )
    for entry in line.split()
}


def of(table: Mapping[str, T], locale: str, default: T) -> T:
    """The entry for a locale, or for the nearest one that it is a kind of."""
    while locale and locale not in table:
        locale = locale.rpartition("_")[0]
    return table.get(locale, default)


def narrow_symbol(currency: str, symbol: str) -> str:
    """A locale's symbol of one character is already narrow."""
    return symbol if len(symbol) == 1 else _NARROW_SYMBOLS.get(currency, symbol)
