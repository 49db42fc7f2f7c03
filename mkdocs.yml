site_name: medmeld
theme: readthedocs
nav:
  - Getting started: index.md
  - Concepts: concepts.md
  - Walks:
      - A tumour in PET/CT and MRI: walks/tumour.md
      - A brain cohort to corrected SUVR: walks/brain-cohort.md
      - A new method to its table: walks/new-method.md
  - Guides:
      - Studies: study.md
      - Reading and writing scans: files.md
      - Aligning scans: registration.md
      - Measuring regions: regions.md
      - Two visits: visits.md
      - Brain regions and SUVR: brains.md
      - The report: report.md
      - Figures: figures.md
      - Cohorts: cohorts.md
      - Benchmarking: benchmarking.md
      - Training: training.md
  - Methods:
      - meld, the default: meld.md
      - A tracer's colours: colours.md
      - Classical methods: methods.md
      - The papers' networks: networks.md
      - Metrics and the lesion audit: metrics.md
  - Evidence:
      - What has been checked: checked.md
      - Fusion quality: results.md
      - Accuracy: accuracy.md
      - Speed: speed.md
      - The papers' tables: papers.md
  - Reference:
      - Python and the commands: reference.md
      - Formats: formats.md
      - Architecture: architecture.md
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - cyclopts
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options: { show_root_heading: true, show_source: false, heading_level: 3, show_root_full_path: false }
