# 19 points on lateral skull radiographs. Trains on train; tests on test1, and on test2 if it is there.
name: isbi
root: ${oc.env:LMK_DATA,null}
terms: Trained on the ISBI 2015 challenge's radiographs (Wang et al. 2016). For research only, as that data is.
