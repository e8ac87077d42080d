"""The 19 points of the ISBI 2015 challenge's lateral skull radiographs, and its eight measures (Wang et al. 2016)."""

from lmk.scheme import Scheme

_S, _N, _OR, _PO, _A, _B, _, _ME, _GN, _GO, _LOWER, _UPPER = range(12)
_PNS, _ANS = 16, 17

_SNA, _SNB = {"angle": [_S, _N, _A]}, {"angle": [_S, _N, _B]}
# Against the Frankfort plane, and positive if it falls forward. A third line gives that sign on either side.
_PALATAL_TILT = {"difference": [{"angle": [_PO, _OR, _A, _B]}, {"angle": [_PNS, _ANS, _A, _B]}]}

CEPHALOGRAM = Scheme(
    [
        *("sella", "nasion", "orbitale", "porion", "subspinale", "supramentale", "pogonion", "menton", "gnathion"),
        *("gonion", "lower_incisal_incision", "upper_incisal_incision", "upper_lip", "lower_lip", "subnasale"),
        *("soft_tissue_pogonion", "posterior_nasal_spine", "anterior_nasal_spine", "articulare"),
    ],
    measurements={
        "ANB": {"difference": [_SNA, _SNB]},
        "SNB": _SNB,
        "SNA": _SNA,
        "ODI": {"sum": [{"angle": [_ME, _GO, _B, _A]}, _PALATAL_TILT]},
        "APDI": {"angle": [_ANS, _PNS, _A, _B]},  # what its three signed angles add up to
        "FHI": {"ratio": [{"distance": [_S, _GO]}, {"distance": [_N, _ME]}]},
        "FHA": {"angle": [_S, _N, _GO, _GN]},
        "MW": {"signed_distance": [_LOWER, _UPPER, _S, _N]},
    },
)
