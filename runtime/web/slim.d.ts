/** The same calls, but `load` knows no model by name, so a bundler copies only the model files that you import. */
export * from "./lmk.js";
