name: spots
root: null
terms: null
count: 40
