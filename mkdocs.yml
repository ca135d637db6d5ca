site_name: latelift
site_description: Treatment effects when responses come late
site_dir: out/site
use_directory_urls: false  # so that the pages open from a folder, with no server
strict: true
exclude_docs: /hooks/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - Overview: index.md
      - walkthrough.md
  - Guides:
      - Bring your data:
          - data.md
          - databases.md
          - command-line.md
          - cluster.md
      - Measure the effect:
          - effects.md
          - revenue.md
          - metrics.md
          - long-run.md
          - sooner.md
          - trust.md
      - Decide:
          - deciding.md
          - decisions.md
          - report.md
      - Look at people:
          - predictions.md
          - modifiers.md
          - neural.md
      - Analyse a study:
          - trials.md
          - timing.md
          - doses.md
  - Reference:
      - reference/README.md
      - reference/cohort.md
      - reference/metrics.md
      - reference/analysis.md
      - reference/decisions.md
      - reference/models.md
      - reference/report.md
      - reference/simulate.md
      - reference/commands.md
  - How well it works: benchmarks.md
  - Methods: methods.md
  - Project:
      - CHANGELOG.md
      - architecture.md

theme:
  name: material
  font: false  # the site fetches nothing from other hosts
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - toc.follow
  palette:
    primary: blue grey
    accent: blue
extra:
  generator: false
extra_css:
  - manual.css

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

hooks:
  - docs/hooks/front_pages.py
  - docs/hooks/commands.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions:
              - dataclasses  # first, as the next one drops their fields
              - docs/hooks/docstrings.py
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              warn_missing_types: false
              warn_unknown_params: false  # one line may describe several
            docstring_section_style: list
            filters: public
            heading_level: 2
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_attribute_values: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
