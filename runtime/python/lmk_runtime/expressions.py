"""A face's expression, as the coefficients of ARKit's blend shapes."""

_NAMES = """
    browDown* browInnerUp browOuterUp* cheekPuff cheekSquint* eyeBlink* eyeLookDown* eyeLookIn* eyeLookOut* eyeLookUp*
    eyeSquint* eyeWide* jawForward jaw* jawOpen mouth* mouthClose mouthDimple* mouthFrown* mouthFunnel mouthLowerDown*
    mouthPress* mouthPucker mouthRollLower mouthRollUpper mouthShrugLower mouthShrugUpper mouthSmile* mouthStretch*
    mouthUpperUp* noseSneer* tongueOut
"""
BLENDSHAPES = tuple(sorted({name.replace("*", side) for name in _NAMES.split() for side in ("Left", "Right")}))
"""ARKit's 52 names, in alphabetical order. Left is the face's own left, which a photo shows on its right."""
