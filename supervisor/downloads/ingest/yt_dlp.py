"""yt-dlp reports a video, and names its subtitles, thumbnail and notes after it."""

import os
import re
from contextlib import suppress
from typing import Final

from hookrun.journal.finalize.contents import Member

# What comes after the video's name in theirs. A number there would be part of another video's.
_ENDING: Final = re.compile(
    r"\.(?:[A-Za-z][\w-]*\.(?:ass|dfxp|json3|lrc|srt|srv[123]|ssa|ttml|vtt)"
    r"|info\.json|live_chat\.json|description|jpe?g|png|webp)"
)


def side_files(video: str) -> list[Member]:
    folder, stem = os.path.split(os.path.splitext(video)[0])
    found = []
    # Finalize says what is wrong with a video that is not there.
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            named = entry.name.startswith(stem) and _ENDING.fullmatch(entry.name, len(stem))
            if named and entry.path != video and entry.is_file(follow_symlinks=False):
                size = entry.stat(follow_symlinks=False).st_size
                found.append(Member(entry.name, entry.path, size, ending=entry.name[len(stem) :]))
    return sorted(found, key=lambda member: member.name) if os.path.isfile(video) else []
