site_name: letrec
site_description: A compiler for differentiable Python and NumPy programs
strict: true
theme:
  name: readthedocs
extra_css:
  - tables.css
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_source: false
            show_root_heading: true
            show_bases: false
            heading_level: 2
            filters: ["!^_"]
nav:
  - index.md
  - tutorial.md
  - examples.md
  - coming-from.md
  - making-it-fast.md
  - errors.md
  - diagnosis.md
  - Reference:
      - language.md
      - library.md
      - linalg.md
      - scipy.md
      - solvers.md
      - random.md
      - derivatives.md
      - sparse.md
      - vmap.md
      - batching.md
      - loops.md
      - threads.md
      - interoperation.md
      - cache.md
      - safety.md
      - platforms.md
      - relay.md
      - api.md
      - glossary.md
  - Results:
      - speed.md
      - gradbench.md
      - tree-lstm.md
  - For contributors:
      - tour.md
      - contributing.md
      - architecture.md
      - internals.md
      - primitives.md
      - native.md
      - toolkit.md
      - interpreter.md
