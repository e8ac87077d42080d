# The landmark detectors alone.
name: s1
stages: 1
