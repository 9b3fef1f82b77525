"""Runs Graphviz in a process of its own, because it is not safe for threads and cannot be interrupted."""

import html
import os
import subprocess
import sys
from functools import lru_cache
from pathlib import Path

from tracemill.errors import TracemillError
from tracemill.system.processes import reply_stream, run_python

_TIME_LIMIT_SECONDS = 30


@lru_cache(maxsize=64)
def laid_out(dot: str) -> bytes:
    """Lays out a graph in the DOT language, and returns it as SVG."""
    try:
        layout = run_python(__name__, dot.encode(), timeout_seconds=_TIME_LIMIT_SECONDS)
    except subprocess.TimeoutExpired:
        raise TracemillError(f"The drawing took over {_TIME_LIMIT_SECONDS} s to lay out. Show less in it.") from None
    if layout.returncode:
        reason = layout.stdout.decode(errors="replace")[-300:] or f"its process ended with status {layout.returncode}."
        raise TracemillError(f"Graphviz failed: {reason}")
    return layout.stdout


def printable(text: str) -> str:
    """Replaces the characters that SVG cannot hold."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "\N{REPLACEMENT CHARACTER}" for c in text)


def escaped(text: str) -> str:
    """Escapes text for an HTML label. Graphviz reads `\\N` and its like as placeholders even there."""
    return html.escape(text).replace("\\", "\\\\")


def main() -> None:
    """Reads DOT from standard input, and replies with SVG or with the reason why it failed."""
    # Graphviz's messages can quote a label, which must stay out of the server's log.
    with reply_stream() as replies, Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
        try:
            import pygraphviz

            # A spare process loads the fonts while it waits.
            pygraphviz.AGraph(string="digraph {a [fontname=Helvetica, label=<<b>a</b>a>]}").draw(
                format="svg", prog="dot"
            )
            replies.write(pygraphviz.AGraph(string=sys.stdin.buffer.read().decode()).draw(format="svg", prog="dot"))
        except Exception as error:
            replies.write(str(error).encode(errors="replace"))
            sys.exit(1)


if __name__ == "__main__":
    main()
