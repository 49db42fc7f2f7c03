site_name: medmeld
theme: readthedocs
nav:
  - Quick start: index.md
  - How to:
      - Hospital DICOM and other files: files.md
      - Align two scans: registration.md
      - Measure regions: regions.md
      - Brain regions and SUVR: brains.md
      - Share a report: report.md
      - Draw a figure: figures.md
      - Fuse a cohort: cohorts.md
      - Benchmark your own method: benchmarking.md
      - Train a network: training.md
  - Concepts: concepts.md
  - Studies: study.md
  - Methods:
      - meld, the default: meld.md
      - A tracer's colours: colours.md
      - NSST-PCNN and the classical methods: methods.md
      - Tissue labels and the papers' networks: networks.md
      - Metrics and the lesion audit: metrics.md
  - Results:
      - Quality and speed: results.md
      - The papers' tables: papers.md
  - Reference: reference.md
  - Architecture: architecture.md
plugins:
  - search
  - cyclopts
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options: { show_root_heading: true, show_source: false, heading_level: 3, show_root_full_path: false }
