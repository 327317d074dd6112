"""Parses YAML and JSON into documents.

JSON has its own route, because a YAML parser refuses some of it, such as escaped emoji.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, Final

import yaml

from agent.core.read.composer import Composer, nested_too_deeply
from agent.core.read.nodes import JSON_LITERAL, Document, UnreadableError
from agent.core.read.text import decode, line_at

OR_IGNORE: Final = "or list the file in .brokersyncignore if it declares nothing"

_USUAL_CAUSES: Final = {
    "{{": "render the template first",
    "```": "remove the Markdown fence",
    "\u00a0": "replace the no-break spaces with ordinary ones",
}
_OLD_LINE_BREAK: Final = re.compile("[\x85\u2028\u2029]")

_STRING: Final = r'"(?:[^"\\\n]++|\\.)*+"?'
_JSON_START: Final = re.compile(r"\s*+(?:[{\[]|/[/*])")
# Group 1 is a string, and group 2 the end of a comment that is left open.
STRING_OR_COMMENT: Final = re.compile(rf"({_STRING})|//[^\r\n]*|/\*(?s:.*?)(?:\*/|(\Z))")
_TRAILING_COMMA: Final = re.compile(rf"({_STRING})|,(?=\s*+[}}\]])")
_JSON_TOKEN: Final = re.compile(rf"{_STRING}|[\n{{}}\[\]]|[-+.\w]+")
_SPACE: Final = re.compile(r"\s*")
_SURROGATE: Final = re.compile("[\ud800-\udfff]")
_SIGN_OF_KUBERNETES: Final = re.compile(r'(?i)"(kind|apiVersion|spec)"|servicecatalog|\\u00[4-7]')


def parse(data: bytes, name: str) -> Iterator[Document]:
    """Raises UnreadableError, after it has given the documents that precede the fault."""
    text = decode(data)
    if _JSON_START.match(text):
        try:
            strict = _as_strict_json(text)
        except json.JSONDecodeError as error:
            if name.lower().endswith(".json"):
                message = f"invalid JSON: {error.msg.removesuffix(' at').lower()}"
                raise UnreadableError(error.lineno, message, f"correct it, {OR_IGNORE}") from error
        else:
            # Lock files and data sets are large, and need no nodes.
            return _json_documents(strict) if _SIGN_OF_KUBERNETES.search(strict) else iter(())
    return _yaml_documents(text)


def parse_yaml(data: bytes) -> Iterator[Document]:
    return _yaml_documents(decode(data))


def _as_strict_json(text: str) -> str:
    """Comments and trailing commas are common in the settings of tools."""
    try:
        _check_json(text)
    except json.JSONDecodeError:
        text = _TRAILING_COMMA.sub(r"\1", STRING_OR_COMMENT.sub(_without_comment, text))
        _check_json(text)
    return text


def _without_comment(match: re.Match[str]) -> str:
    return match[0] if match.lastindex else " " + "\n" * match[0].count("\n")


def _check_json(text: str) -> None:
    def discard(_: Any) -> None:
        return None

    decoder = json.JSONDecoder(parse_int=discard, parse_float=discard, object_pairs_hook=discard)
    offset = 0
    try:
        while (space := _SPACE.match(text, offset)) and space.end() < len(text):
            _, offset = decoder.raw_decode(text, space.end())
    except RecursionError:
        raise nested_too_deeply(line_at(text, offset)) from None


def _json_documents(text: str) -> Iterator[Document]:
    composer = Composer()
    return composer.documents(_json_events(text, composer))


def _json_events(text: str, composer: Composer) -> Iterator[yaml.Event]:
    mark, depth = _mark(0), 0
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            mark = _mark(mark.line + 1)
            continue
        if token in ("{", "["):
            depth += 1
            start = yaml.MappingStartEvent if token == "{" else yaml.SequenceStartEvent
            yield start(None, None, True, mark)
        elif token in ("}", "]"):
            depth -= 1
            yield yaml.MappingEndEvent() if token == "}" else yaml.SequenceEndEvent()
        elif token[0] != '"':
            yield yaml.ScalarEvent(None, JSON_LITERAL, (False, False), token, mark)
        else:
            string = json.loads(token) if "\\" in token else token[1:-1]
            if not string.isascii() and _SURROGATE.search(string):
                message = "a string holds half of a surrogate pair"
                composer.flaw(mark.line + 1, message, "complete the pair")
            yield yaml.ScalarEvent(None, None, (False, True), string, mark, style='"')
        if depth == 0:
            yield yaml.DocumentEndEvent()


def _mark(line: int) -> yaml.Mark:
    """Lines are counted from 0 here."""
    return yaml.Mark("", 0, line, 0, None, 0)


def _yaml_documents(text: str) -> Iterator[Document]:
    composer = Composer()
    if not text.isascii() and (found := _OLD_LINE_BREAK.search(text)):
        code = f"{ord(found[0]):04X}"
        message = f"YAML versions disagree on whether U+{code} ends a line"
        advice = f"remove it, or write \\u{code} within double quotes"
        composer.flaw(line_at(text, found.start()), message, advice)
    try:
        # Events, because PyYAML's own composer overflows the stack on deep nesting.
        yield from composer.documents(iter(yaml.CBaseLoader(text).get_event, None))
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from error
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        message = f"the file holds the control character U+{error.character:04X}"
        raise UnreadableError(line, message, f"remove it, {OR_IGNORE}") from error
    except UnicodeDecodeError as error:
        raise UnreadableError(1, "invalid YAML: a tag is not UTF-8", "remove the tag") from error


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> UnreadableError:
    # The error's own text is not used, since it may quote a line of a Secret.
    lines = text.removesuffix("\n").split("\n")
    found = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    began = min(error.context_mark.line, found) if error.context_mark else found
    if "nesting depth" in (error.problem or ""):  # The scanner looks ahead, and has a limit too.
        return nested_too_deeply(found + 1)
    if re.match(r"[ -]*\t", lines[found]):
        return UnreadableError(found + 1, "a tab is used as indentation", "indent with spaces")
    message = f"invalid YAML: {error.problem}"
    if "simple key" in (error.context or ""):
        found = began  # The scanner notices a missing colon only on the next line.
    elif began != found:
        message += f", {error.context} that starts on line {began + 1}"
    nearby = "\n".join(lines[max(found - 1, 0) : found + 1]) + lines[began]
    likely = (advice for sign, advice in _USUAL_CAUSES.items() if sign in nearby)
    advice = next(likely, "check the indentation and the quotes")
    return UnreadableError(found + 1, message, f"{advice}, {OR_IGNORE}")
