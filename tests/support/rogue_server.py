"""The real fork server, whose workers first check for a script. See `support.rogue`."""

import ctypes
import errno
import json
import mmap
import os
import resource
import select
import signal
import socket
import struct
import time

from hookrun.sandbox_worker import fork_server as program

main = program.main
serve = program.serve


def serve_or_run_script(engine, connection, heap_mb):
    if b'"source":"#!python' in connection.recv(512, socket.MSG_PEEK):
        run_script(connection)
    else:
        serve(engine, connection, heap_mb)


def run_script(connection):
    def receive():
        header = connection.recv(4, socket.MSG_WAITALL)
        if not header:
            os._exit(0)
        return json.loads(connection.recv(int.from_bytes(header), socket.MSG_WAITALL))

    def frame(kind, entry, **fields):
        body = json.dumps({"kind": kind, "invocationId": entry["invocationId"], **fields}).encode()
        return len(body).to_bytes(4) + body

    def send(kind, entry, **fields):
        connection.sendall(frame(kind, entry, **fields))

    def loaded(*hooks):
        send("Exit", load, output={"hooks": hooks, "hasActivateHandler": False, "imports": []})

    load = receive()
    modules = (ctypes, errno, json, mmap, os, resource, select, signal, socket, struct, time)
    helpers = (receive, frame, send, loaded)
    names = {thing.__name__: thing for thing in (*modules, *helpers)}
    exec(load["source"], {**names, "connection": connection, "load": load})
    select.poll().poll()


program.serve = serve_or_run_script
