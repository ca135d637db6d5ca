"""The README is the site's first page, and the files that it links to come with it."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]
IN_THE_SITE = {
    "README.md": "index.md",
    "CHANGELOG.md": "CHANGELOG.md",
    "CITATION.cff": "CITATION.cff",
}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for name, place in IN_THE_SITE.items():
        text = (ROOT / name).read_text(encoding="utf-8")
        relinked = text.replace("](docs/", "](").replace('src="docs/', 'src="')
        files.append(File.generated(config, place, content=relinked))
    return files
