# Then the structure classifier over pyramid LBP.
name: s1_s2
stages: 2
