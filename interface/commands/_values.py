"""The values that options take."""

import argparse
import re
from typing import Any


def named_text(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip() or not value.strip():
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name.strip(), value.strip()


def named_value(text: str) -> tuple[str, float | list[float]]:
    name, value = named_text(text)
    try:
        return name, [float(end) for end in value.split(":")] if ":" in value else float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{value!r} is not a number, or a range such as 0:inf") from None


def perhaps_named_value(text: str) -> tuple[str, Any]:
    return named_value(text) if "=" in text else ("", named_value(f"all={text}")[1])


def perhaps_named_text(text: str) -> tuple[str, str]:
    return named_text(text) if "=" in text else ("", text)


def number_or_text(text: str) -> float | str:
    return (int(text) if text.isdigit() else float(text)) if re.fullmatch(r"-?\d+(\.\d*)?", text) else text


def order_term(text: str) -> float | None:
    try:
        return None if text == "?" else int(text) if text.isdigit() else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number, or ?") from None
