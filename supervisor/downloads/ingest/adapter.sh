#!/bin/sh
# Reports a download to hookrun from where hookctl cannot run, such as a container.
# It lives in the shared inbox, and its name says which downloader runs it.
set -eu

inbox=$(dirname -- "$0")
aria2() { fields downloader=aria2 "event=$1" "id=$2" "files=$3" "path=$4"; }
fields() { printf '%s\000' "cwd=$PWD" "$@"; }

report() {
    case ${0##*/} in
    aria2.sh) aria2 complete "$@" ;;
    aria2-bt.sh) aria2 seeding "$@" ;;
    aria2-error.sh) aria2 error "$@" ;;
    transmission.sh)
        labels=${TR_TORRENT_LABELS-}
        fields downloader=transmission "save_path=$TR_TORRENT_DIR" "name=$TR_TORRENT_NAME" \
            "hash=${TR_TORRENT_HASH-}" "category=${labels%%,*}" "version=${TR_APP_VERSION-}"
        ;;
    # These two pass key=value fields of their own, so that an empty value is still an argument.
    qbittorrent.sh) fields "$@" downloader=qbittorrent ;;
    yt-dlp.sh) fields "$@" downloader=yt-dlp ;;
    *)
        echo "$0: not named after a downloader" >&2
        return 2
        ;;
    esac
}

# An older sync takes no file, and flushes everything.
flush() { sync "$1" 2>/dev/null || sync; }

hidden=$(mktemp "$inbox/.$(date +%s)-XXXXXXXX")
trap 'rm -f -- "$hidden"' EXIT
report "$@" >"$hidden"
chmod 644 "$hidden"
flush "$hidden"
name=${hidden##*/}
mv -- "$hidden" "$inbox/${name#.}.report"
flush "$inbox"
