site_name: gramfit
nav:
  - Start: index.md
  - Guides:
      - formulas.md
      - moons.md
      - curves.md
      - tables.md
      - additive.md
      - choosing.md
      - lasso.md
      - glm.md
      - inference.md
      - panels.md
      - combining.md
      - many.md
      - streaming.md
      - saving.md
      - cpp.md
      - migrating.md
  - Reference:
      - api.md
      - inputs.md
      - accuracy.md
      - performance.md
      - platforms.md
      - architecture.md
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
            heading_level: 3
            filters: ["!^_"]
