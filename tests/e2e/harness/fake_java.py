#!/usr/bin/python3
"""Stands in for `java` and a jar's main. Its arguments are steps, as in storm/JarMain.java."""

import json
import os
import re
import socket
import struct
import sys
import time


def text(number, value):
    return struct.pack(">bhi", 11, number, len(value)) + value


def call(connection, method, *fields):
    body = b"".join([struct.pack(">Ii", 0x80010001, len(method)), method.encode(), b"\0\0\0\7",
                     *fields, b"\0"])
    connection.sendall(struct.pack(">i", len(body)) + body)
    size, = struct.unpack(">i", connection.recv(4, socket.MSG_WAITALL))
    assert connection.recv(size, socket.MSG_WAITALL)[3] == 2


def submit(name, port, jar):
    conf = {"nimbus.thrift.port": port, "rate": 0.05, "uid": os.getuid(), "files": os.listdir(),
            "variables": sorted(os.environ)}
    with socket.create_connection(("127.0.0.1", port)) as nimbus, open(jar, "rb") as file:
        call(nimbus, "beginFileUpload")
        while chunk := file.read(100000):
            call(nimbus, "uploadChunk", text(1, b"here"), text(2, chunk))
        call(nimbus, "submitTopology", text(1, name.encode()), text(3, json.dumps(conf).encode()),
             b"\x0c\0\4", text(7, b"new topology"), b"\0")


def main():
    line = "\n".join(sys.argv)
    port = int(re.search(r"nimbus.thrift.port=(\d+)", line)[1])
    for step in sys.argv[sys.argv.index("Main") + 1:]:
        verb, _, argument = step.partition("=")
        print("step", step, flush=True)
        if verb == "submit":
            submit(argument, port, re.search("-Dstorm.jar=(.*)", line)[1])
        elif verb == "hang":
            if child := os.fork():
                with open(argument, "w") as file:
                    file.write(f"{port} {os.getpid()} {child}\n")
            time.sleep(3600)
        elif verb == "babble":
            sys.stdout.buffer.write(b"noise\n" * 100000 + b"\x1b[2J\xff\rok: submit\n")
            sys.exit(3)


if __name__ == "__main__":
    main()
