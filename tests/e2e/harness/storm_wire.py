"""Storm's nodes and replies, made up or as recorded from Apache Storm."""

import gzip
import socket
import struct
import time

from .places import REPOSITORY

RECORDED = REPOSITORY / "tests/storm/recorded"
ACTIVE, INACTIVE, REBALANCING, KILLED = range(1, 5)


class Long(int):
    """Thrift's i64. A plain int is its i32."""


class Struct(dict):
    """By field id. A plain dict is Thrift's map."""


def encode(value):
    """Its Thrift type and its bytes. No container may be empty."""
    if isinstance(value, bool):
        return 2, bytes([value])
    if isinstance(value, bytes):
        return 11, struct.pack(">i", len(value)) + value
    if isinstance(value, Long):
        return 10, struct.pack(">q", value)
    if isinstance(value, int):
        return 8, struct.pack(">i", value)
    if isinstance(value, float):
        return 4, struct.pack(">d", value)
    if isinstance(value, str):
        return 11, struct.pack(">i", len(value.encode())) + value.encode()
    if isinstance(value, Struct):
        fields = [(number, *encode(field)) for number, field in value.items()]
        return 12, b"".join(struct.pack(">bh", kind, number) + data
                            for number, kind, data in fields) + b"\0"
    is_map = isinstance(value, dict)
    items = [encode(item) for item in (sum(value.items(), ()) if is_map else value)]
    kinds = bytes(kind for kind, _ in items[:2 if is_map else 1])
    return (13 if is_map else 14 if isinstance(value, set) else 15,
            kinds + struct.pack(">i", len(value)) + b"".join(data for _, data in items))


def node(fields):
    return gzip.compress(encode(Struct(fields))[1])


def recorded(name):
    return (RECORDED / name).read_bytes()


def storm_base(name, status=ACTIVE, wait=None):
    action = {} if wait is None else {7: Struct({1 if status == KILLED else 2: Struct({1: wait})})}
    return node({1: name, 2: status, 3: 1, 4: {"source": 1}, **action})


def supervisor_info(supervisor_id, ports, own_port):
    return node({1: Long(time.time()), 2: "127.0.0.1", 3: supervisor_id, 5: list(map(Long, ports)),
                 7: Long(1), 8: "2.8.3", 10: own_port,
                 9: {"cpu.pcore.percent": 400.0, "memory.mb": 4096.0}})


def read_frame(connection):
    """With its length, or nothing once the connection has ended."""
    header = connection.recv(4, socket.MSG_WAITALL)
    size = int.from_bytes(header, "big")
    body = connection.recv(size, socket.MSG_WAITALL)
    return header + body if len(body) == size else b""


def reply_frame(method, result):
    body = (struct.pack(">I", 0x80010002) + encode(method)[1] + encode(1)[1]
            + encode(Struct(result))[1])
    return len(body).to_bytes(4, "big") + body
