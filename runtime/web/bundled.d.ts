/** The models in the package: those on open terms first, and then the smallest first. build.py writes the module. */
export const BUNDLED: { name: string; bytes: number; researchOnly: boolean; url: URL }[];
