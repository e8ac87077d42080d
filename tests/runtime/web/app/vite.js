// Builds the app for a sub-path, and then serves it as `vite` does. The last line printed is the address.

import { build, createServer } from "vite";

const common = { base: "/my/app/", logLevel: "warn" };
await build({ ...common, build: { outDir: "site/my/app", rollupOptions: { input: ["index.html", "probe.html"] } } });
await build({ ...common, build: { outDir: "slim/my/app", rollupOptions: { input: "slim.html" } } });
const optimizeDeps = { entries: ["*.html"] }; // not the folders that the tests fill meanwhile
const server = await createServer({ ...common, optimizeDeps, server: { host: "127.0.0.1", port: 0, watch: null } });
await server.listen();
console.log(server.resolvedUrls.local[0]);
