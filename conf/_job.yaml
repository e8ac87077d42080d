# What training and evaluation share.
device: null  # cpu, cuda, cuda:N or mps; null takes CUDA if there is one
overwrite: false  # whether a finished run in `output` may be replaced
imports: []  # your own packages, which register models, descriptors, heads or data sets

metrics:
  normaliser: null  # outer_corners, eye_centres, mm, box or pixels; null takes the first that the data allows
  threshold: null  # of failure; null is 0.08 of the normaliser, 4 mm or 10 pixels
  remove_offsets: false  # also report each test split with one fixed offset a landmark removed
  locate: false  # test with the model's locator, even where the data has boxes
  rotation: upright  # any, for test specimens that lie any way

hydra:
  run:
    dir: ${output}
  sweep:
    dir: ${output}
    subdir: ${hydra.job.num}
  # Hydra would write its copy of the config before we could refuse to touch a finished run.
  output_subdir: null
  job:
    chdir: false
  hydra_logging:
    loggers:  # they would print each request of a download
      httpx: {level: WARNING}
      httpx2: {level: WARNING}
  help:
    app_name: lmk
    header: "Choose with GROUP=CHOICE, set with KEY=VALUE, and sweep with -m KEY=A,B."
    footer: "docs/reference/configuration.md explains each key."
