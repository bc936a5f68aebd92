"""Lookup of the notes that the `notes` setting attaches to URIs and URI patterns."""

import re
from functools import cache
from html import unescape

from adfdocs.analysis.uri_patterns import UriPatternIndex
from adfdocs.config import Note
from adfdocs.publish.rendering.markdown import render_html, replace_unprintable


class NoteIndex(UriPatternIndex[Note]):
    def get_texts(self, uri: str) -> list[str]:
        return [note.text for note in self.find_values(uri) if note.text]

    def get_searchable_texts(self, uri: str) -> list[str]:
        """Return the notes of `uri` as plain text, for the search index."""
        return list(map(_convert_to_plain_text, self.get_texts(uri)))


@cache
def _convert_to_plain_text(markdown: str) -> str:
    return unescape(re.sub(r"<[^>]*>", "", render_html(replace_unprintable(markdown)))).strip()
