"""Where `hookrun.library` would put each name, by its preview."""

import re
from pathlib import Path

import pytest

from hookrun.supervisor import HookError
from hookrun.supervisor.testing import Bench

PACK = "Night.Watch.S01.1080p.WEB-DL-GRP"
FILM = "Low.Tide.2020.1080p.BluRay.x264-GRP"

# A name, its show, and its numbers.
EPISODES = f"""
{PACK}/Night.Watch.S01E02.The.Long.Road.1080p.mkv | Night Watch | S01E02
{PACK}/grp-nw-s01e02.mkv | Night Watch | S01E02
the.edge.of.night.s01e01e02.720p.hdtv.x264-grp.mkv | The Edge of Night | S01E01-E02
Night Watch - 1x03 - 10 Things.mkv | Night Watch | S01E03
Night.Watch.2019.S02E05.PROPER.mkv | Night Watch (2019) | S02E05
The.Office.US.S02E05.mkv | The Office (US) | S02E05
This.Is.Us.S02E05.mkv | This Is Us | S02E05
1923.S01E01.mkv | 1923 | S01E01
9-1-1.S05E01.mkv | 9-1-1 | S05E01
Agents.of.S.H.I.E.L.D.S01E01.mkv | Agents of S.H.I.E.L.D | S01E01
Extras.S01/Extras.S01E01.mkv | Extras | S01E01
Night.Watch.S01E02.The.Sample.mkv | Night Watch | S01E02
[ www.Site.example ] - Night.Watch.S00E01.mkv | Night Watch | S00E01
Night.Watch.S01-S03/S02/Night.Watch.S02E05.mkv | Night Watch | S02E05
{PACK}/02.mkv | Night Watch | S01E02
Night Watch/Season 2/05 - Title.mkv | Night Watch | S02E05
Night Watch (2019)/Season 02/S02E05.mkv | Night Watch (2019) | S02E05
Night.Watch.S03E04.1080p.WEB-GRP/a8f3k2e12d0s7h6g5f4.mkv | Night Watch | S03E04
night.watch.205.hdtv-grp.mkv | Night Watch | S02E05
Night.Watch.E05.1080p.mkv | Night Watch | S01E05
Late.Talk.2024.03.14.Guest.1080p.WEB.mkv | Late Talk | 2024-03-14
[Group] One Piece - 1089 (1080p) [A1B2C3D4].mkv | One Piece | S01E1089
[Group] Mob Psycho 100 S2 - 05v2 [720p].mkv | Mob Psycho 100 | S02E05
[Group] Far Shore 2nd Season - 05 [1080p].mkv | Far Shore | S02E05
[Group] Far Shore Season 3 (BD)/[Group]_Far_Shore_-_05_[ABCD1234].mkv | Far Shore | S03E05
[字幕组] 葬送的芙莉莲 - 05 [1080p].mkv | 葬送的芙莉莲 | S01E05
庆余年 第二季 第05集.mkv | 庆余年 | S02E05
Кухня (Сезон 2)/Кухня 2 сезон 05 серия.mkv | Кухня | S02E05
오징어.게임.S01E01.mkv | 오징어 게임 | S01E01
"""
FILMS = f"""
{FILM}/5f4dcc3b5aa765d61d8327deb882cf99.mkv | Low Tide (2020)
{FILM}/grp-low.tide.2020.1080p.mkv | Low Tide (2020)
Low.Tide.1080p.BluRay.mkv | Low Tide
Blade.Runner.2049.2017.2160p.mkv | Blade Runner 2049 (2017)
2012 (2009).mkv | 2012 (2009)
Dune.Part.Two.2024.1080p.mkv | Dune Part Two (2024)
Spider-Man.No.Way.Home.2021.mkv | Spider-Man No Way Home (2021)
Charlottes.Web.2006.1080p.mkv | Charlottes Web (2006)
Open.Season.2.2008.1080p.BluRay.mkv | Open Season 2 (2008)
Star.Wars.Episode.1.The.Phantom.Menace.1999.1080p.BluRay.mkv | Star Wars Episode 1 The Phantom Menace (1999)
Aliens.Directors.Cut.1986.1080p.mkv | Aliens (1986)
L.A.Nights.1997.1080p.mkv | L.A. Nights (1997)
Dr. Strangelove (1964).mkv | Dr. Strangelove (1964)
The.Sample.2019.1080p.mkv | The Sample (2019)
The.Matrix.Trilogy.1999-2003/The.Matrix.1999.1080p.mkv | The Matrix (1999)
[Group] Your Name (2016) [BD 1080p].mkv | Your Name (2016)
千と千尋の神隠し.2001.1080p.mkv | 千と千尋の神隠し (2001)
"""  # noqa: E501
LEFT = f"""
{FILM}/Sample/grp.mkv | sample
{FILM}/grp-low.tide-sample.mkv | sample
{FILM}/sample-grp.mkv | sample
{FILM}/Featurettes/Making.mkv | extra
{FILM}/BDMV/STREAM/00001.m2ts | disc
[Group] Far Shore - NCOP1 [BD 1080p].mkv | extra
{PACK}/a8f3k2e12d0s7h6g5f4.mkv | not recognised
[Group] Far Shore - 12.5 [1080p].mkv | not recognised
Night.Watch.Part.1.The.Road.1080p.BluRay.mkv | not recognised
notes.txt | no video
IMG_1234.MOV | not recognised
Holiday 2019/beach.mp4 | not recognised
Lecture 03 1080p.mp4 | not recognised
Screen Recording 2024-03-14 at 10.15.22.mov | not recognised
Me at the zoo 2005 [jNQXAC9IVRw].webm | not recognised
UFC.300.Main.Card.1080p.WEB.h264-GRP.mkv | not recognised
"""


def rows(table):
    return [line.split(" | ") for line in table.strip().splitlines()]


@pytest.fixture(scope="module")
def bench():
    with Bench("hookrun.library") as bench:
        yield bench


def previewed(bench, *files):
    return bench.call("preview", {"files": list(files)}).result


@pytest.mark.parametrize(("name", "show", "number"), rows(EPISODES))
def test_episodes(bench, name, show, number):
    season = number[1:3] if number.startswith("S") else number[:4]
    [row] = previewed(bench, name)
    assert (row["library"], row["path"]) == ("tv", f"{show}/Season {season}/{show} {number}.mkv")


@pytest.mark.parametrize(("name", "film"), rows(FILMS))
def test_films(bench, name, film):
    [row] = previewed(bench, name)
    assert (row["library"], row["path"], row["rule"]) == ("films", f"{film}/{film}.mkv", "film")


@pytest.mark.parametrize(("name", "rule"), rows(LEFT))
def test_what_stays(bench, name, rule):
    [row] = previewed(bench, name)
    assert (row["path"], row["rule"]) == (None, rule)


def test_a_films_subtitles_keep_their_language_and_its_notes_stay(bench):
    endings = {
        f"{FILM}.MKV": ".mkv",
        f"{FILM}.srt": ".srt",
        f"{FILM}.hi.srt": ".hi.srt",
        f"{FILM}.pt_BR.srt": ".pt-BR.srt",
        f"{FILM}.ger.forced.srt": ".de.forced.srt",
        f"{FILM}.chs.ass": ".chs.ass",
        "Subs/2_English.srt": ".en.srt",
        "Subs/3_English.srt": ".en.2.srt",
        "Subs/SDH.spa.srt": ".es.sdh.srt",
        "Subs/grp.idx": ".idx",
        "Subs/grp.sub": ".sub",
        f"{FILM}.nfo": None,
        "site.jpg": None,
        "site.example.mp4": None,
    }
    found = previewed(bench, *(f"{FILM}/{name}" for name in endings))
    film = "Low Tide (2020)/Low Tide (2020)"
    assert [row["path"] for row in found] == [each and film + each for each in endings.values()]


def test_in_a_pack_each_subtitle_finds_its_episode(bench):
    endings = {
        "Night.Watch.S01E01.WEB.mkv": "1.mkv",
        "Night.Watch.S01E02.WEB.mkv": "2.mkv",
        "Subs/Night.Watch.S01E01.WEB/2_English.srt": "1.en.srt",
        "Subs/Night.Watch.S01E02.WEB.fre.srt": "2.fr.srt",
        "Subs/nw.1x02.English.srt": "2.en.srt",
        "Subs/nw.1x03.English.srt": None,
        "Subs/English.srt": None,
    }
    found = previewed(bench, *(f"{PACK}/{name}" for name in endings))
    start = "Night Watch/Season 01/Night Watch S01E0"
    assert [row["path"] for row in found] == [each and start + each for each in endings.values()]


def test_the_files_that_yt_dlp_writes_follow_their_video(bench):
    endings = [".webm", ".en.vtt", ".en-orig.vtt", ".info.json", ".description", ".webp"]
    found = previewed(bench, *(f"Show S01E02 [dQw4w9WgXcQ]{each}" for each in endings))
    assert [row["path"] for row in found] == [f"Show/Season 01/Show S01E02{it}" for it in endings]


def test_a_film_in_parts_keeps_them_all_and_a_proper_beats_its_predecessor(bench):
    parts = previewed(bench, f"{FILM}/CD1/grp-cd1.avi", f"{FILM}/CD2/grp-cd2.avi")
    assert [row["path"][-12:] for row in parts] == [" - part1.avi", " - part2.avi"]
    first, proper = previewed(bench, "P/A.S01E01.mkv", "P/A.S01E01.PROPER.mkv")
    assert (first["path"], proper["path"]) == (None, "A/Season 01/A S01E01.mkv")


def test_layouts_are_templates(hookrun_plugin):
    layouts = {
        "episodeLayout": "{title|first}/{show}/{season}x{episode} [{resolution}] - {episodeTitle}",
        "filmLayout": "{year}/{title|upper} [{edition}]",
    }
    plugin = hookrun_plugin("hookrun.library", config=layouts)
    names = "Show.S01E02.Pilot.720p.mkv", "Show.S01E03.mkv", "Low.Tide.2020.Extended.1080p.mkv"
    assert [row["path"] for row in previewed(plugin, *names)] == [
        "S/Show/1x02 [720p] - Pilot.mkv",
        "S/Show/1x03.mkv",
        "2020/LOW TIDE [Extended].mkv",
    ]


@pytest.mark.parametrize(
    ("layout", "complaint"),
    [
        ("{shwo} {number}", 'no placeholder "shwo"'),
        ("{show|titel} {number}", 'no filter "titel"'),
        ("{show} {number", "partner"),
        ("/tv/{show} {number}", "inside the library"),
        ("../{show} {number}", "inside the library"),
        ("{show} {number}.mkv", "without an extension"),
        ("{show}/{episode}", "two episodes would get one name"),
    ],
)
def test_a_hopeless_layout_is_refused_when_saved(bench, layout, complaint):
    with pytest.raises(HookError, match="episodeLayout") as raised:
        bench.configure({"episodeLayout": layout})
    assert complaint in raised.value.message


def test_the_manuals_table(bench):
    page = (Path(__file__).parents[4] / "docs/bundled-plugins.md").read_text()
    shown = re.findall(r"^\| `(.+\.\w{3})` \| `(.+/.+)` \|$", page, re.M)
    assert len(shown) == 7
    found = previewed(bench, *(name for name, _ in shown))
    assert [(row["file"], row["path"]) for row in found] == shown
