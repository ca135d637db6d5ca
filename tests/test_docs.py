"""Each page's examples run in order, in an empty folder. Its links lead on."""

import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

import latelift as ll
from latelift.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text(page):
    return page.read_text(encoding="utf-8")


def name(page):
    return page.relative_to(ROOT).as_posix()


def run_commands(code):
    for command in re.findall(r"^latelift (.*)", code.replace("\\\n", " "), re.MULTILINE):
        result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
        assert result.exit_code == 0, result.output


def save_options(code):
    """A TOML example opens with its file's name, so that a later command can read it."""
    heading = re.match(r"# (\S+\.toml)\n", code)
    assert heading, "A TOML example must begin with a line such as: # test.toml"
    Path(heading[1]).write_text(code, encoding="utf-8")


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(text(p))], ids=name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for language, code in EXAMPLE.findall(text(page)):
        if language == "python":
            exec(compile(code, page.name, "exec", dont_inherit=True), names)
        elif language == "sh":
            run_commands(code)
        elif language == "toml":
            save_options(code)
        else:
            assert language in ("text", "sql", "json"), f"This example would not be run:\n{code}"


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    """As plain Markdown. `make docs` checks those of the site."""
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text(page)):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            prose = EXAMPLE.sub("", text(target))
            headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_site_has_every_page():
    listed = re.findall(r"(\S+\.md)$", text(ROOT / "mkdocs.yml"), re.MULTILINE)
    pages = [page.relative_to(ROOT / "docs").as_posix() for page in PAGES[2:]]
    assert sorted(listed) == sorted([*pages, "index.md", "CHANGELOG.md"])


def test_the_reference_has_every_public_name_once():
    reference = "".join(text(page) for page in (ROOT / "docs" / "reference").glob("*.md"))
    shown = re.findall(r"^::: latelift\.(\w+)$", reference, re.MULTILINE)
    assert sorted([*shown, "__version__"]) == sorted(ll.__all__)
