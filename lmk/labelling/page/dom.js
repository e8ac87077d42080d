// Small helpers for the document. Text only ever enters it as text, never as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const span = (className, text = "") => element("span", { className }, text);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const figure = (value, digits = 3) => String(Number(value.toPrecision(digits)));
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

/** Show a message over the image. It stays for some seconds or, if it is lasting, until it is closed. */
export function tell(text, lasting = false) {
  for (const old of [...$("messages").children]) if (old.firstChild.data === text) old.remove();
  const close = element("button", { ariaLabel: "Close", onclick: () => message.remove() }, "✕");
  const message = element("p", {}, text, ...(lasting ? [close] : []));
  $("messages").append(message);
  if (!lasting) setTimeout(() => message.remove(), 5000);
}

/** Run `action` with the button that sent the form. Its dialog closes unless that fails, or returns false. */
export function onSubmit(form, action) {
  const error = form.querySelector(".error");
  form.closest("dialog").addEventListener("close", () => (error.textContent = ""));
  form.onsubmit = async (event) => {
    event.preventDefault();
    const button = form.querySelector("button:not([type])");
    if (button.disabled) return;
    [error.textContent, button.disabled] = ["", true];
    try {
      if ((await action(event.submitter)) !== false) form.closest("dialog").close();
    } catch (fault) {
      error.textContent = fault.message;
    }
    button.disabled = false;
  };
}

/** Rebuild a list only when what it shows has changed, so that a click is not lost to a redrawing. */
export function renderList(list, items, build) {
  const content = JSON.stringify(items);
  if (list.shown === content) return false;
  list.shown = content;
  list.replaceChildren(...items.map(build));
  return true;
}
