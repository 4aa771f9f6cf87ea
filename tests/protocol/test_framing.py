import json
from itertools import pairwise

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from hookrun.protocol import limits
from hookrun.protocol.framing import FrameDecoder, FrameError, encode_frame, frame
from hookrun.protocol.messages import (
    Abort,
    CapabilityCall,
    Chunk,
    Exit,
    GuestFailure,
    HostMessage,
    Log,
    Reply,
    RunCommand,
    RunTimers,
    WorkerMessage,
)

FROM_WORKER = [
    Log("i", "info", "名\n\0"),
    Chunk("i", 1, b"\0\xff"),
    CapabilityCall("i", 1, "http.request", Raw(b'{"url":"u"}'), b"end"),
    Exit("i", failure=GuestFailure(cause="threw", message="no"), timer_due=5),
]
FROM_HOST = [
    RunCommand("i", "a.b.c", Raw(b"[1]")),
    Reply("i", 1, Raw(b"2"), data=b"x", data_as="text"),
    Abort("i", "timeout"),
    RunTimers("j"),
]
both_directions = pytest.mark.parametrize(
    ("kind", "messages"), [(WorkerMessage, FROM_WORKER), (HostMessage, FROM_HOST)]
)


def decoder_of(kind):
    return FrameDecoder(msgspec.json.Decoder(kind).decode)


def received(kind, pieces):
    decoder, messages = decoder_of(kind), []
    for piece in pieces:
        decoder.feed(piece)
        messages += decoder
    assert decoder.buffered == 0
    return messages


def test_a_frame_is_a_big_endian_length_and_json():
    body = b'{"kind":"RunTimers","invocationId":"i"}'
    assert encode_frame(RunTimers("i")) == b"\0\0\0\x27" + body


@both_directions
def test_a_stream_reads_the_same_wherever_it_is_split(kind, messages):
    stream = b"".join(map(encode_frame, messages))
    for cut in range(len(stream) + 1):
        assert received(kind, [stream[:cut], stream[cut:]]) == messages
    assert received(kind, [bytes([byte]) for byte in stream]) == messages


@given(st.lists(st.text(), max_size=4), st.lists(st.integers(0, 300), max_size=6))
def test_any_messages_survive_any_splits(texts, cuts):
    messages = [Log("i", "info", text) for text in texts]
    stream = b"".join(map(encode_frame, messages))
    pieces = [stream[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    assert received(WorkerMessage, pieces) == messages


def test_messages_not_taken_wait_and_outlive_the_receive_buffer():
    buffer = bytearray(b"".join(map(encode_frame, FROM_WORKER)))
    decoder = decoder_of(WorkerMessage)
    decoder.feed(memoryview(buffer))
    buffer[:] = bytes(len(buffer))
    assert next(iter(decoder)) == FROM_WORKER[0]
    assert list(decoder) == FROM_WORKER[1:]


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (WorkerMessage, lambda payload: Exit("i", payload)),
        (HostMessage, lambda payload: RunCommand("i", "a.b.c", payload)),
    ],
)
def test_a_message_may_be_exactly_two_mebibytes(kind, message):
    room = 2 * 1024 * 1024 - len(msgspec.json.encode(message(Raw(b'""'))))
    largest, too_large = (message(Raw(b'"%s"' % (b"a" * size))) for size in (room, room + 1))
    assert received(kind, [encode_frame(largest)]) == [largest]
    with pytest.raises(FrameError, match="over the limit"):
        encode_frame(too_large)
    # The length alone is enough: nothing waits for a body that must be refused.
    with pytest.raises(FrameError, match="over the limit"):
        received(kind, [encode_frame(too_large, max_size=2**30)[:4]])


def test_the_largest_chunk_fits_a_frame_and_one_byte_more_is_refused():
    largest = Chunk("i", 1, bytes(limits.CHUNK_BYTES))
    assert received(WorkerMessage, [encode_frame(largest)]) == [largest]
    with pytest.raises(FrameError, match="data"):
        received(WorkerMessage, [encode_frame(Chunk("i", 1, largest.data + b"a"))])


def exit_with(**fields):
    return json.dumps({"kind": "Exit", "invocationId": "i"} | fields).encode()


BAD_BODIES = {
    "empty": b"",
    "not an object": b"[]",
    "trailing bytes": exit_with() + b"x",
    "bad UTF-8": b'{"kind":"Exit","invocationId":"\xff"}',
    "lone surrogate": exit_with(invocationId="\ud800"),
    "no invocation": b'{"kind":"Exit"}',
    "empty invocation": exit_with(invocationId=""),
    "unknown field": exit_with(surplus=1),
    "the host's kind": exit_with(kind="RunTimers"),
    "timer out of range": exit_with(timerDue=30_001),
    "deep": exit_with()[:-1] + b',"output":' + b"[" * 100_000 + b"]" * 100_000 + b"}",
}


@pytest.mark.parametrize("body", BAD_BODIES.values(), ids=BAD_BODIES)
def test_after_a_bad_frame_the_decoder_stays_failed(body):
    good = encode_frame(FROM_WORKER[0])
    decoder = decoder_of(WorkerMessage)
    decoder.feed(good + frame(body) + good)
    messages = iter(decoder)
    assert next(messages) == FROM_WORKER[0]
    with pytest.raises(FrameError):
        next(messages)
    decoder.feed(good)
    assert decoder.buffered == 0
    with pytest.raises(FrameError):
        list(decoder)


def test_any_one_damaged_byte_spares_earlier_messages_and_raises_only_a_frame_error():
    first, *rest = map(encode_frame, FROM_WORKER)
    tail, refused = b"".join(rest), 0
    for position in range(len(tail)):
        for byte in b'\0\xff"{\\9':
            decoder, messages = decoder_of(WorkerMessage), []
            decoder.feed(first + tail[:position] + bytes([byte]) + tail[position + 1 :])
            try:
                messages.extend(decoder)
            except FrameError:
                refused += 1
            assert messages[0] == FROM_WORKER[0]
    assert refused > len(tail)
