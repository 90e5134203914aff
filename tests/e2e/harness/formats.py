"""The tree's text formats. The parsers are strict, so that every read tests the format."""

import re

_FIELD = re.compile(r'([\w-]+)=(?:"((?:[^"\\]|\\.)*)"|([^\s"]+))(?: |$)')
_ESCAPE = re.compile(rb"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|.)")
_LETTERS = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}


def _unescape_one(match):
    code = match[1]
    if len(code) == 1:
        return _LETTERS.get(code, code)
    number = int(code[1:], 16)
    return bytes([number]) if code.startswith(b"x") else chr(number).encode()


def parse_logfmt(text):
    """A dict for each line."""
    records = []
    for line in text.split("\n")[:-1]:
        record, at = {}, 0
        while at < len(line):
            field = _FIELD.match(line, at)
            assert field and field[1] not in record, f"not logfmt at column {at}: {line!r}"
            record[field[1]] = field[3] or _ESCAPE.sub(
                _unescape_one, field[2].encode()).decode(errors="replace")
            at = field.end()
        records.append(record)
    return records


def parse_pairs(text):
    """A dict of `key value` lines."""
    return dict(line.split(None, 1) for line in text.split("\n")[:-1])


def spec(command="sleep 1000", executors=None, tasks=None, env=None, **keys):
    """A topology file with short delays. In `keys`, "_" stands for "-"."""
    quick = {"ready_after": 0.05, "stable_after": 0.3, "stop_timeout": 2}
    topology = {key.replace("_", "-"): value
                for key, value in {"command": command, **quick, **keys}.items()}
    sections = {"topology": topology, "executors": executors, "tasks": tasks, "env": env}
    return "\n".join(
        f"[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in section.items())
        for name, section in sections.items() if section)


def crashing(command="exit 1", **keys):
    """One whose workers exit before they count as ready or stable, however slowly they start."""
    return spec(command, ready_after=600, **keys)
