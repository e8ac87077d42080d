// A plain script, since a page that is opened as a file may load no module.

import("./main.js").catch((error) => {
  const cure =
    location.protocol === "file:"
      ? "It needs a web server: run python -m http.server in its folder, and open the address that it prints."
      : `Check your connection, and reload it. (${error.message})`;
  document.getElementById("problem")?.append(`This page has not started. ${cure}`);
  document.getElementById("status")?.replaceChildren();
});
