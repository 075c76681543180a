site_name: jaxgraph_sts
strict: true
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
theme: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            members_order: source
            docstring_options:
              warn_missing_types: false
nav:
  - index.md
  - Using it: [cache.md, dedupe.md, matcher.md, tuning.md, server.md]
  - Reference: [files.md, store.md, frameworks.md, parser.md, api.md, model-card.md, speed.md]
  - How it works: [network.md, text.md, code.md]
  - Research: [training.md, data.md, hgat.md, models.md, research.md, reproduction/README.md]
