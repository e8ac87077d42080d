// Requests to the server. Addresses are relative, so that they carry the page's secret.

export async function request(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  let response;
  try {
    response = await fetch(`api/${path}`, body === undefined ? {} : post);
  } catch {
    throw new Error("lmk label is not running; start it again");
  }
  if (response.status === 403) throw new Error("this address is no longer valid; open the one that lmk label printed");
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

export const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
