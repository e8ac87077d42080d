site_name: lmk
use_directory_urls: false  # so that the built pages also open from a folder
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from elsewhere

nav:
  - index.md
  - Tutorials:
      - tutorials/first-prediction.md
      - tutorials/train-on-your-own-landmarks.md
      - tutorials/from-photos-to-tps.md
      - tutorials/from-video-to-tracks.md
  - How to:
      - how-to/install.md
      - how-to/predict-on-folders-and-video.md
      - how-to/track-and-align.md
      - how-to/find-a-face-in-3d.md
      - how-to/read-expressions.md
      - how-to/label-images.md
      - how-to/check-and-clean-labels.md
      - how-to/convert-labels.md
      - how-to/train-a-model.md
      - how-to/train-on-specimens.md
      - how-to/measure-specimens.md
      - how-to/work-with-curves.md
      - how-to/train-on-gpus.md
      - how-to/fine-tune-a-model.md
      - how-to/train-without-labels.md
      - how-to/run-experiments.md
      - how-to/ship-a-model.md
      - how-to/use-in-the-browser.md
      - how-to/use-from-c.md
      - how-to/move-from-dlib.md
      - how-to/extend-lmk.md
  - Reference:
      - reference/commands.md
      - reference/configuration.md
      - reference/api.md
      - reference/bundled-models.md
      - reference/face478.md
      - reference/metrics-and-reports.md
      - reference/annotation-formats.md
      - reference/images-and-video.md
      - reference/model-file.md
      - reference/forward-pass.md
  - Method:
      - method/linear-cascade.md
      - method/neural-cascade.md
      - method/locator.md
      - method/face-models.md
      - method/specimens.md
      - method/unet.md
      - method/splits.md
      - method/expected-errors.md
      - method/sparsified-regression.md
      - method/shape-space-pruning.md
      - method/paper-map.md
      - method/results.md
      - method/speed.md
      - method/core.md
      - method/cuda.md
      - method/architecture.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.snippets:
      check_paths: true
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., runtime/python]
          options:
            preload_modules: [lmk_runtime]
            heading_level: 3
            show_root_heading: true
            show_source: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            filters: ["!^_"]
            docstring_options: {warn_unknown_params: true, warn_missing_types: false, returns_named_value: false}
