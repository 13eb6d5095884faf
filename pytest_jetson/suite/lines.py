"""The line of each key in valid TOML. tomli gives the values but not their places."""

from __future__ import annotations

import re

import tomli

from ..errors import Key

_TOKEN = re.compile(
    r'''\#[^\n]*|"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|[][{}=,.\n]|[^][{}=,.\s#]+''',
    re.DOTALL,
)


class _Scanner:
    def __init__(self, text: str) -> None:
        self.tokens: list[tuple[str, int]] = []
        line = 1
        for token in _TOKEN.findall(text + "\n"):
            if not token.startswith("#"):
                self.tokens.append((token, line))
            line += token.count("\n")
        self.tokens.reverse()
        self.lines: dict[Key, int] = {}

    def peek(self) -> str:
        return self.tokens[-1][0]

    def take(self, *wanted: str) -> bool:
        found = self.peek() in wanted
        if found:
            self.tokens.pop()
        return found

    def note(self, key: Key) -> None:
        for length in range(1, len(key) + 1):
            self.lines.setdefault(key[:length], self.tokens[-1][1])

    def names(self) -> Key:
        token = self.tokens.pop()[0]
        name = tomli.loads(f"x = {token}")["x"] if token[0] in "\"'" else token
        return (name, *self.names()) if self.take(".") else (name,)

    def pair(self, table: Key) -> None:
        key = table + self.names()
        self.take("=")
        self.value(key)

    def value(self, key: Key) -> None:
        self.note(key)
        if self.peek() not in ("[", "{"):
            while self.peek() not in (",", "]", "}", "\n"):
                self.tokens.pop()
            return
        is_list = self.tokens.pop()[0] == "["
        index = 0
        while not self.take("]", "}"):
            if self.take(",", "\n"):
                continue
            if is_list:
                self.value((*key, index))
                index += 1
            else:
                self.pair(key)

    def document(self) -> dict[Key, int]:
        table: Key = ()
        last_of: dict[Key, int] = {}  # arrays of tables, and the index of each one's newest
        while self.tokens:
            if self.take("\n", "]"):
                continue
            if not self.take("["):
                self.pair(table)
                continue
            appends = self.take("[")
            names = self.names()
            table = ()
            for position, name in enumerate(names, 1):
                table = (*table, name)
                if appends and position == len(names):
                    last_of[table] = last_of.get(table, -1) + 1
                if table in last_of:
                    table = (*table, last_of[table])
            self.note(table)
        return self.lines


def key_lines(text: str) -> dict[Key, int]:
    return _Scanner(text).document()
