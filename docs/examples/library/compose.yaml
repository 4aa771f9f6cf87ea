# qBittorrent downloads, and hookrun links what it fetched into the libraries.
# docs/tutorial-operator.md has the steps. Both run as one user, since Linux refuses a hard link
# to another's file: if `id` does not print 1000 for you, put your own numbers in all three places.
services:
  qbittorrent:
    image: lscr.io/linuxserver/qbittorrent:latest
    environment:
      PUID: "1000"
      PGID: "1000"
    volumes:
      - ~/appdata/qbittorrent:/config
      - ~/data/downloads:/downloads
    ports:
      - "127.0.0.1:8080:8080"
      - "6881:6881"
      - "6881:6881/udp"
    restart: unless-stopped

  hookrun:
    build:
      context: ../../..
      dockerfile: docs/examples/kubernetes/Dockerfile
      args:
        EXTRAS: library
        PACKAGES: libarchive13
    user: "1000:1000"
    init: true
    volumes:
      - ~/appdata/hookrun:/var/lib/hookrun/home
      # One mount for downloads and libraries: a hard link cannot cross from one mount to another.
      - ~/data:/data
    stop_grace_period: 30s
    restart: unless-stopped
