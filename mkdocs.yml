site_name: twostack
site_description: Sliding-window features that are fast, accurate, and the same in serving as in training
theme:
  name: material
  font: false
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - tables
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_overloads: false
            heading_level: 3
nav:
  - index.md
  - recipes.md
  - how-it-works.md
  - promises.md
  - batch.md
  - live.md
  - long-windows.md
  - features.md
  - serving.md
  - command-line.md
  - monitoring.md
  - clusters.md
  - coming-from.md
  - Aggregates: [aggregates.md, sketches.md, ewm.md, matrices.md, custom-aggregates.md, compiling.md, queues.md]
  - Reference: [api.md, snapshots.md, benchmarks.md, architecture.md]
