LM=2
1 2
3.25 4
IMAGE=w2.png
ID=second
SCALE=0.5
LM=2
2.5 1.5
4 4
IMAGE=w1.png
ID=first
