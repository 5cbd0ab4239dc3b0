# `make docs` builds the manual into build/docs. It fetches nothing, and neither do its pages.
site_name: ovphysx-open
site_dir: build/docs
strict: true
use_directory_urls: false # so that the pages also open from the file system

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

hooks: [tools/docs_links.py]

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [tools/docs_api.py]
            filters: ["!^_", "^__call__$"]
            inherited_members: true
            show_if_no_docstring: true
            show_root_heading: true
            show_bases: false
            show_source: false
            show_signature_annotations: true
            separate_signature: true
            merge_init_into_class: true
            line_length: 100

nav:
  - Home: index.md
  - Guide:
      - guide/concepts.md
      - guide/loading.md
      - guide/worlds.md
      - guide/tensors.md
      - guide/stepping.md
      - guide/control.md
      - guide/physics.md
      - guide/solvers.md
      - guide/robots.md
      - guide/mechanisms.md
      - guide/deformables.md
      - guide/cameras.md
      - guide/sensing.md
      - guide/contexts.md
      - guide/lab.md
      - guide/motion.md
      - guide/programs.md
      - guide/training.md
      - guide/tasks.md
      - guide/viewing.md
      - guide/gpu.md
      - guide/umbrella.md
      - guide/migrating.md
  - Reference:
      - Python API:
          - reference/api/ovphysx.md
          - reference/api/importing.md
          - reference/api/jax.md
          - reference/api/lab.md
          - reference/api/sensors.md
          - reference/api/motion.md
          - reference/api/programs.md
          - reference/api/envs.md
          - reference/api/terms.md
          - reference/api/view.md
          - reference/api/umbrella.md
      - reference/cli.md
      - reference/tensor-types.md
      - reference/usd.md
      - reference/usd-attributes.md
      - reference/urdf-and-mjcf.md
      - reference/mechanisms.md
      - reference/deformables.md
      - reference/live-usd.md
      - reference/world-state.md
      - reference/queries.md
      - reference/assets.md
      - reference/tasks.md
      - reference/task-configs.md
      - reference/engines.md
      - reference/file-formats.md
      - reference/failures.md
      - reference/limits.md
      - reference/performance.md
  - Design:
      - design/architecture.md
      - design/substeps.md
      - design/distance-fields.md
      - design/deformables.md
      - design/rendering.md
      - design/motion.md
      - design/maximal-coordinates.md
      - design/mechanisms.md
      - design/determinism.md
      - design/gpu-backend.md
      - design/verification.md
  - contributing.md
