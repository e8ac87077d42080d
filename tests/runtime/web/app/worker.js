import { load } from "lmk";

const loading = load("face68-fast");
onmessage = async ({ data: photo }) => postMessage(await (await loading).predict(photo));
