import { load } from "lmk";

const loading = load("face68-open");
onmessage = async ({ data: photo }) => postMessage(await (await loading).predict(photo));
