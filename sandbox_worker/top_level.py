"""Rewrites the top level of a sandbox's script, so that it behaves as at a prompt.

`const`, `let` and `class` become `var`, which a later script may declare again, and `return` leaves
the script. Every line keeps its number. This reads tokens and brackets, not the grammar: whether
the code is valid is for the engine to say.
"""

import re
from collections.abc import Iterator
from typing import Final, Literal, NamedTuple

_WORTH_READING: Final = re.compile(r"const|let|class|return")
_TOKEN: Final = re.compile(
    r"""(?P<gap>(?:\s+|//[^\n\r]*|/\*.*?(?:\*/|\Z))*+)(?:
        (?P<value>\.?\d[\w.]*|"(?:\\\r?.|[^"\\\n]++)*+"?|'(?:\\\r?.|[^'\\\n]++)*+'?)
      | (?P<word>(?:[\w$\#\\]|[^\x00-\x7f])++)
      | (?P<sign>=>|\+\+|--|\.\.\.|.)
    )""",
    re.VERBOSE | re.DOTALL,
)
# The run comes last. In Python 3.11.2, `*+` keeps what a last branch read before it failed.
_TEMPLATE_TEXT: Final = re.compile(r"(?:\$(?!\{)|\\.|[^`\\$]++)*+(`|\$\{)?", re.DOTALL)
_REGEX_REST: Final = re.compile(r"(?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*+\]?)*+/?\w*")

_CONTROL: Final = frozenset({"if", "for", "while", "switch", "catch", "with"})
_BEFORE_A_BODY: Final = frozenset({"else", "do", "try", "catch", "finally"})
_INFIX: Final = frozenset({"in", "instanceof"})
_PREFIX: Final = frozenset(
    {"await", "case", "const", "delete", "extends", "let", "new", "return", "throw", "typeof"}
    | {"var", "void", "yield", "class", "function"}
)
_NEEDS_MORE: Final = _CONTROL | _BEFORE_A_BODY | _INFIX | _PREFIX
_LABEL: Final = "hookrun$script"
# The statements in a deeper block than this are left as they are.
_DEEPEST: Final = 100


class _Token(NamedTuple):
    """A pair of brackets is one token: `text` is the first, and `inner` what lies between."""

    text: str
    # A `head` is the brackets after `if`, `for` and their kin.
    kind: Literal["word", "value", "sign", "head"]
    start: int
    end: int
    on_new_line: bool
    inner: list["_Token"] | None = None

    @property
    def may_end_expression(self) -> bool:
        if self.kind == "word":
            return self.text not in _NEEDS_MORE
        return self.kind == "value" or self.text in ("++", "--")


# Where it starts and ends, and what goes there.
_Edit = tuple[int, int, str]


def as_at_a_prompt(code: str) -> tuple[str, str]:
    """What must come before the code, and the code."""
    if not _WORTH_READING.search(code):
        return "", code
    tokens = _read(code)
    returns, pieces, kept_from = list(_returns(tokens, _DEEPEST)), list[str](), 0
    for start, end, text in sorted([*_declarations(tokens), *returns], key=lambda edit: edit[:2]):
        pieces += code[kept_from:start], text
        kept_from = end
    code = "".join([*pieces, code[kept_from:]])
    if not returns:
        return "", code
    # Inside the block that `return` leaves, a function would be local.
    shared = "".join(f"this.{name}={name};" for name in _functions(tokens))
    return f"{_LABEL}:{{{shared}void 0;", f"{code}\n}}"


def _read(code: str) -> list[_Token]:
    top = tokens = list[_Token]()
    # For each open bracket, the tokens up to it. It is the last of them.
    outer: list[list[_Token]] = []
    at = 0
    while found := _TOKEN.match(code, at):
        start, at = found.end("gap"), found.end()
        text, on_new_line = code[start:at], "\n" in found["gap"]
        last = tokens[-1] if tokens else None
        if found.lastgroup != "sign":
            # After a dot, a keyword is a name like any other.
            is_word = found.lastgroup == "word" and not (last and last.text == ".")
            tokens.append(_Token(text, "word" if is_word else "value", start, at, on_new_line))
        elif text in "([{`":
            is_head = text == "(" and _ends_in_control(tokens)
            tokens.append(_Token(text, "head" if is_head else "value", start, at, on_new_line, []))
            outer.append(tokens)
        elif text == "/" and not _divides(last):
            at = _skip(_REGEX_REST, code, at).end()
            tokens.append(_Token(text, "value", start, at, on_new_line))
        elif text not in ")]}" or not outer:
            tokens.append(_Token(text, "sign", start, at, on_new_line))
        if found.lastgroup == "sign" and outer and text in "([{`)]}":
            opening, closes = outer[-1][-1], text in ")]}"
            if opening.text == "`":
                rest = _skip(_TEMPLATE_TEXT, code, at)
                at, closes = rest.end(), rest[1] != "${"
            if closes:
                tokens = outer.pop()
                tokens[-1] = opening._replace(end=at)
            else:
                tokens = [] if opening.text == "`" or opening.inner is None else opening.inner
    if outer:  # A bracket is left open, which the engine will say.
        top[-1] = top[-1]._replace(end=len(code))
    return top


def _skip(pattern: re.Pattern[str], code: str, at: int) -> re.Match[str]:
    found = pattern.match(code, at)
    assert found, "it matches the empty string"
    return found


def _ends_in_control(tokens: list[_Token]) -> bool:
    words = [each.text for each in tokens[-2:] if each.kind == "word"]
    return words == ["for", "await"] or bool(
        words and tokens[-1].kind == "word" and words[-1] in _CONTROL
    )


def _divides(last: _Token | None) -> bool:
    """Else the slash begins a regular expression. Hardly anyone divides an object."""
    return last is not None and last.may_end_expression and last.text != "{"


def _statement_end(tokens: list[_Token], first: int) -> int:
    """The index after the expressions that begin at `first`: a semicolon's, if there is one."""
    for index in range(first, len(tokens)):
        token = tokens[index]
        if token.text == ";":
            return index
        if index > first and token.on_new_line and tokens[index - 1].may_end_expression:
            continues = token.text[0] in "([`/" or token.text in _INFIX
            if token.kind == "sign":
                continues = token.text not in ("++", "--", "!", "~")
            elif token.text == "{":  # A function's or a class's body may have a line of its own.
                continues = any(
                    each.text in ("function", "class", "extends")
                    for each in tokens[max(first, index - 4) : index]
                )
            if not continues:
                return index
    return len(tokens)


def _begins_statement(tokens: list[_Token], index: int) -> bool:
    if index == 0 or (last := tokens[index - 1]).text in (";", "{"):
        return True
    return tokens[index].on_new_line and last.may_end_expression


def _declarations(tokens: list[_Token]) -> Iterator[_Edit]:
    read_to = 0
    for index, token in enumerate(tokens[:-1]):
        if token.kind != "word" or index < read_to:
            continue
        name = tokens[index + 1]
        named = name.kind == "word" and name.text not in _INFIX
        if token.text in ("const", "let") and (named or name.text in ("[", "{")):
            yield token.start, token.end, "var".ljust(len(token.text))
            read_to = _statement_end(tokens, index + 1)
            declared = tokens[index:read_to]
            # `let x` sets it to undefined, where `var x` would keep what it was.
            for at, each in enumerate(declared[1:], 1):
                is_name = each.kind == "word" and (at == 1 or declared[at - 1].text == ",")
                if is_name and (each is declared[-1] or declared[at + 1].text == ","):
                    yield each.end, each.end, "=void 0"
        elif token.text == "class" and named and _begins_statement(tokens, index):
            rest = range(index, len(tokens))
            read_to = next((at for at in rest if tokens[at].text == "{"), rest[-1])
            yield token.start, token.start, f"var {name.text}="
            yield tokens[read_to].end, tokens[read_to].end, ";"


def _functions(tokens: list[_Token]) -> Iterator[str]:
    for index, token in enumerate(tokens):
        if token.text == "function" and token.kind == "word":
            first = index - (index > 0 and tokens[index - 1].text == "async")
            after = [each for each in tokens[index + 1 : index + 3] if each.text != "*"]
            if after and after[0].kind == "word" and _begins_statement(tokens, first):
                yield after[0].text


def _returns(tokens: list[_Token], depth: int) -> Iterator[_Edit]:
    """A script's value is that of its last expression, which `break` leaves as it is."""
    read_to = 0
    for index, token in enumerate(tokens):
        if index < read_to:
            continue
        if token.text == "{" and token.inner and depth and _opens_block(tokens, index):
            yield from _returns(token.inner, depth - 1)
        elif token.text == "return" and token.kind == "word":
            following = tokens[index + 1] if index + 1 < len(tokens) else None
            if following and following.text == ":":  # A member of an object.
                continue
            bare = following is None or following.on_new_line or following.text == ";"
            read_to = index + 1 if bare else _statement_end(tokens, index + 1)
            yield token.start, token.end, "{(void 0" if bare else "{    ("
            end = tokens[read_to - 1].end
            yield end, end, f");break {_LABEL}}}"
            if read_to < len(tokens) and (semicolon := tokens[read_to]).text == ";":
                yield semicolon.start, semicolon.end, " "  # Or it would come before an `else`.


def _opens_block(tokens: list[_Token], index: int) -> bool:
    if index == 0 or (last := tokens[index - 1]).kind == "head":
        return True
    return last.text in (";", "{", ":") or (last.kind == "word" and last.text in _BEFORE_A_BODY)
