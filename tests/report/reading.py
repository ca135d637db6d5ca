"""A page as a reader sees it."""

import html
import re


def text(page, section=None):
    if section:
        page = re.search(rf'id="{section}">(.*?)</(section|header)>', page, re.S)[1]
    prose = html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", " ", page, flags=re.S))
    return " ".join(prose.split())
