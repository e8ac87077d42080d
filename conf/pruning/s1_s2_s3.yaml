# Then the one over HOG: the whole method.
name: s1_s2_s3
stages: 3
