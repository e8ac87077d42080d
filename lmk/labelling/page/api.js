// Requests to the server. Addresses are relative, so that they carry the page's secret.

/** The server was not reached, or is not this page's. The same request may work later. */
export class NoAnswer extends Error {}

export async function request(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const absent = () => Promise.reject(new NoAnswer("lmk label is not running; start it again"));
  const response = await fetch(`api/${path}`, body === undefined ? {} : post).catch(absent);
  if (response.status === 403) {
    throw new NoAnswer("the lmk label at this address is not this page's; start it again on this page's folder");
  }
  const reply = await response.json().catch(absent);
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

export const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
