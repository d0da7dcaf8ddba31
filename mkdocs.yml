site_name: dkmeans
strict: true
validation: {anchors: warn, omitted_files: warn}
theme: {name: material, font: false, features: [content.code.copy, navigation.sections]}
markdown_extensions: [pymdownx.highlight, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Using it: [recipes.md, usage.md, inputs.md, outputs.md, choosing-k.md, migrating.md]
  - Methods:
      - methods/index.md
      - algorithms.md
      - methods/kmedians.md
      - methods/kmedoids.md
      - methods/mixture.md
      - methods/dbscan.md
      - methods/spectral.md
      - methods/agglomerative.md
  - Running it: [jobs.md, clusters.md, run-store.md]
  - Reference: [api.md, performance.md]
  - Changing it: [contributing.md, architecture.md, arithmetic.md]
