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
  - Using it: [cache.md, walkthrough.md, matcher.md, files.md, workflows.md, store.md, server.md, frameworks.md, parser.md, speed.md, api.md]
  - The bundled models: [model-card.md, network.md, text.md]
  - Research: [training.md, data.md, hgat.md, models.md, align.md, research.md, reproduction/README.md]
  - code.md
