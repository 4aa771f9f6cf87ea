import asyncio
import os
import signal
import sys

import pytest

from hookrun.supervisor import HookError, Supervisor
from hookrun.supervisor.clock import cpu_time
from support.files import eventually
from support.programs import running
from support.sdk import scripted

# guessit takes minutes over it.
ENDLESS = "s01e01-e9999"


def reading(folder, **host):
    return scripted(folder, permissions=["releases.parse"], host=host)


async def test_each_name_gets_its_facts_as_json(tmp_path):
    names = [
        "Слово.S01E02E03.PROPER.720p.mkv",
        "Film.2020.pt-BR.srt",
        "Show.2024.03.14",
        "a" * 1025,
    ]
    async with reading(tmp_path) as plugin:
        episode, subtitle, dated, long = await plugin.value(
            "releases.parse(args.names)", names=names
        )
        [film] = await plugin.value("releases.parse(['Apollo 113'], { type: 'movie' })")
        assert await plugin.refusal("releases.parse('a')") == "plugin.capability.bad_args"
    assert (episode["title"], episode["episode"], episode["properCount"]) == ("Слово", [2, 3], 1)
    assert (subtitle["subtitleLanguage"], dated["date"], long) == ("pt-BR", "2024-03-14", None)
    assert film["title"] == "Apollo 113"
    assert "guessit" not in sys.modules
    assert running("names") == []


async def test_a_long_list_keeps_its_order(tmp_path):
    names = "Array.from({length: 450}, (_, at) => at % 100 ? 'a'.repeat(2000) : `A.S01E${at + 1}`)"
    async with reading(tmp_path) as plugin:
        found = await plugin.value(f"releases.parse({names})")
    assert [(at, each["episode"]) for at, each in enumerate(found, 1) if each] == [
        (number, number) for number in (1, 101, 201, 301, 401)
    ]


async def test_a_name_that_takes_too_long_costs_only_itself(tmp_path, clock):
    async with reading(tmp_path, clock=clock) as plugin:
        await plugin.value("releases.parse(['a'])")
        [first] = running("names")
        rested = cpu_time(int(first))
        asking = asyncio.create_task(plugin.value(f"releases.parse(['{ENDLESS}', 'A.S01E02'])"))
        await eventually(lambda: cpu_time(int(first)) > rested + 0.1)
        clock.advance(3)
        slow, next_one = await asking
        assert (slow, next_one["episode"]) == (None, 2)
        assert len(running("names")) == 1
        assert running("names") != [first]
        clock.advance(30)
        await eventually(lambda: not running("names"))


async def test_a_reader_that_died_at_rest_costs_no_name(tmp_path):
    async with reading(tmp_path) as plugin:
        await plugin.value("releases.parse(['a'])")
        os.kill(int(*running("names")), signal.SIGKILL)
        assert (await plugin.value("releases.parse(['A.S01E02'])"))[0]["episode"] == 2


async def test_it_needs_its_permission(tmp_path):
    async with scripted(tmp_path) as plugin:
        assert await plugin.refusal("releases.parse(['a'])") == "plugin.capability.unavailable"


@pytest.mark.parametrize(
    ("plugin", "module"), [("hookrun.library", "guessit"), ("hookrun.unpack", "libarchive")]
)
async def test_without_the_extra_an_install_names_it(tmp_path, monkeypatch, plugin, module):
    monkeypatch.setitem(sys.modules, module, None)
    async with Supervisor(tmp_path) as host:
        with pytest.raises(HookError, match=r"hookrun\[library\]"):
            await host.plugins.install(plugin, approve=True)
