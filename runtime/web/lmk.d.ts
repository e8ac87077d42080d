/**
 * lmk finds landmarks in images, in a page, in a worker and in Node.
 *
 * Coordinates are in pixels from the top left, with an integer at a pixel's centre.
 */

export type Point = [x: number, y: number];
export type Box = [x0: number, y0: number, x1: number, y1: number];

/** One box or a list of them. Each is x0, y0, x1, y1. */
export type Boxes = ArrayLike<number> | readonly ArrayLike<number>[];

/** Rows of pixels from the top, with no padding. An `ImageData` is one. */
export interface Pixels {
  readonly data: Uint8Array | Uint8ClampedArray | ImageData["data"];
  readonly width: number;
  readonly height: number;
  /** 4 for RGBA, which is the default, 3 for RGB, or 1 for grey. What is transparent counts as white. */
  readonly channels?: 1 | 3 | 4;
}

/** What a page has at hand, so that a call answers at once. What is transparent in these counts as white. */
export type Drawn = HTMLVideoElement | HTMLCanvasElement | OffscreenCanvas | ImageBitmap | VideoFrame;

/** What has to be decoded first, so that a call returns a promise. In Node, that takes the package `sharp`. */
export type Encoded = Blob | HTMLImageElement;

export type AnyImage = Pixels | Drawn | Encoded;
export type Answer<Given, Result> = Given extends Encoded ? Promise<Result> : Result;

/** Opaque RGBA, as `new ImageData(data, width, height)` takes it. */
export interface Decoded extends Pixels {
  readonly data: Uint8ClampedArray<ArrayBuffer>;
  /** Only of a 16-bit file: its grey or RGB values from 0 to 1, which a model reads in place of `data`. */
  readonly deep?: Float32Array;
}

/** One face, or one of whatever else the model knows. */
export interface Instance {
  box: Box;
  /** From 0 to 1: is the object there? NaN if the model has no such estimate. */
  score: number;
  /** In the order of `model.scheme.names`. */
  points: Point[];
  /** How far each point is likely to be off, in pixels. NaN if the model has no such estimate. */
  expectedErrors: number[];
  /** From 0 to 1, whether each point can be seen. NaN if the model has no such estimate. */
  visibility: number[];
  /** Each point's depth in pixels, away from the camera, with a mean of 0. It is null unless the model `hasDepths`. */
  depths: number[] | null;
}

export interface TrackedInstance extends Instance {
  /** It stays the same from frame to frame. Ids count from 0. */
  id: number;
}

export interface SearchOptions {
  /** The least side to look for, from 12 pixels up. The default is 32 in an image of 640 to 1,600 pixels. */
  minSize?: number;
  /** The least score to keep, from 0 to 1. The default is 0.5. */
  threshold?: number;
  /** The most instances to keep. The default is all. */
  maxCount?: number;
  /** `"any"` finds instances at any roll, such as on their side or upside down, and takes longer. Also with boxes. */
  rotation?: "upright" | "any";
}

export interface PredictOptions extends SearchOptions {
  /** Where the instances are. With boxes, nothing is searched for, and each box gives one instance. */
  boxes?: Boxes | null;
}

export interface TrackerOptions extends SearchOptions {
  /** How hard the tracker holds points still, from 0 (off) to 100. The default is 1. */
  smoothing?: number;
  /** Frames between searches for new instances. The default is 5. */
  searchEvery?: number;
}

export interface FrameOptions {
  /** Your own detections. The result then has one instance for each, in their order. */
  boxes?: Boxes | null;
  /** Of this frame, in seconds. It never goes back. Without it, frames are a thirtieth of a second apart. */
  time?: number;
}

export interface AlignOptions {
  /** The crop's side, from 1 to 4,096 pixels. The default is 112. */
  size?: number;
  /**
   * Where the points should lie. `"arcface"`, the default, and `"dlib"` are for faces. Your own template has a place
   * in the crop for each point, with NaN for those to ignore, or for a face the five places of ArcFace.
   */
  template?: "arcface" | "dlib" | readonly ArrayLike<number>[];
}

export interface Aligned {
  /** RGBA. Outside the image is black. */
  crop: { data: Uint8ClampedArray<ArrayBuffer>; width: number; height: number };
  /** The 2 × 3 map from the image to the crop. */
  transform: [[number, number, number], [number, number, number]];
  /** In the crop. */
  points: Point[];
}

/** What is known of a model's landmarks. The numbers are indices into `names`. */
export interface Scheme {
  readonly names: readonly string[];
  /** The landmarks that swap in a mirror. */
  readonly mirrorPairs: readonly (readonly number[])[];
  /** Chains to draw as lines. */
  readonly outlines: readonly (readonly number[])[];
  readonly curves: readonly Curve[];
}

/** Semilandmarks, which are evenly spaced between its ends. Without a landmark there, its own point is the end. */
export interface Curve {
  readonly name: string;
  readonly points: readonly number[];
  readonly start: number | null;
  readonly end: number | null;
}

export interface Model {
  readonly scheme: Scheme;
  /** What the licence of its training data allows, if that is known. */
  readonly terms: string | null;
  /** Whether `predict` needs boxes, because the model has no locator and was not trained on whole images. */
  readonly needsBoxes: boolean;
  /** Whether its points are 3-D, as those of face478 are. */
  readonly hasDepths: boolean;
  /** The instance in each of the boxes, in their order. Without boxes, every instance in the image, best first. */
  predict<Given extends AnyImage>(image: Given, options?: PredictOptions): Answer<Given, Instance[]>;
  /** A tracker for one video. */
  tracker(options?: TrackerOptions): Tracker;
  /** Turn, scale and cut one instance so that its points fit a template best. */
  align<Given extends AnyImage>(
    image: Given,
    points: readonly ArrayLike<number>[],
    options?: AlignOptions,
  ): Answer<Given, Aligned>;
  /**
   * Of one face of 478 or 68 points, in degrees: positive toward the image's right, upward, and clockwise on screen. A
   * head that looks into the camera is pitched, then yawed, then rolled, each time about the camera's axes. Points that
   * are NaN are left out, and a face with too few others gives NaN.
   */
  headPose(points: readonly ArrayLike<number>[]): [yaw: number, pitch: number, roll: number];
  /**
   * Likewise: the gap between the lids over the eye's width, as seen from the front. It is 0 when shut,
   * about 0.3 when open, and NaN where a lid is. Left is the image's left. It is also NaN for the far eye past 60° of
   * yaw, and for an eye that the face's `visibility` calls hidden.
   */
  eyeOpenness(points: readonly ArrayLike<number>[], visibility?: ArrayLike<number>): [left: number, right: number];
  /** Of one face of 478, 68, 9 or 5 points, those that ArcFace takes. Left is the image's left. */
  fivePoints(
    points: readonly ArrayLike<number>[],
  ): [leftEye: Point, rightEye: Point, noseTip: Point, mouthLeft: Point, mouthRight: Point];
  /** Of one face of face478: how far it makes each movement of `BLENDSHAPES`, from 0 to 1. */
  blendshapes(points: readonly ArrayLike<number>[], depths: ArrayLike<number> | null): number[];
  /** The surface of face478's points, anticlockwise as seen from the front. The eyes and the mouth are holes. */
  faceTriangles(): [number, number, number][];
  /** Let go of the model's memory, and of its trackers'. Neither can be used afterwards. */
  free(): void;
}

/** It starts each frame from the last one's points, which is faster and steadier than a new search. */
export interface Tracker {
  /** The instances in the next frame, oldest first. */
  update<Given extends AnyImage>(frame: Given, options?: FrameOptions): Answer<Given, TrackedInstance[]>;
  /** Forget everything, for another video. */
  reset(): void;
  free(): void;
}

/** What every call throws. A call that throws changes nothing. */
export interface LmkError extends Error {
  code:
    | "LMK_BAD_ARGUMENT"
    | "LMK_OUT_OF_MEMORY"
    | "LMK_DAMAGED"
    | "LMK_NEWER_VERSION"
    | "LMK_UNSUPPORTED"
    | "LMK_UNREADABLE";
}

/** ARKit's 52 names, in alphabetical order. Left is the face's own left, which a photo shows on its right. */
export const BLENDSHAPES: readonly string[];

/** The pixels that a model sees: upright, laid on white, and with the file's own colour values, as in Python. */
export function decode(image: Drawn | Encoded): Promise<Decoded>;

/**
 * Open a bundled model by its name, or a model file from its URL, its bytes, a `File` or, in Node, its path. Under a
 * bundler, a model that is for research only has no name: give the URL of its file.
 */
export function load(source: string | URL | ArrayBuffer | ArrayBufferView | Blob): Promise<Model>;
