const { query, mostBytes } = document.querySelector("#page").dataset;

// Gives null, and says so, if the server has stopped or no longer knows this tab.
async function ask(address, options) {
  const response = await fetch(address, options).catch(() => null);
  if (response?.ok) return response;
  document.querySelector("#expired").hidden = false;
  return null;
}

// One byte over the limit is enough for the server to refuse the file in its own words.
function upload(file) {
  if (!file) return;
  const body = file.slice(0, Number(mostBytes) + 1);
  ask(`table${query}&name=${encodeURIComponent(file.name)}`, { method: "POST", body });
}

document.querySelector("#chooser input").addEventListener("change", ({ target }) => {
  upload(target.files[0]);
  target.value = "";
});
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  upload(event.dataTransfer.files[0]);
});

document.querySelector("#show-python").addEventListener("click", async () => {
  const code = document.querySelector("dialog pre");
  code.textContent = "Waiting for the run to end…";
  document.querySelector("dialog").showModal();
  const response = await ask(`run.py${query}`);
  code.textContent = await (response?.text() ?? document.querySelector("#expired").textContent);
});

// Bokeh builds a button anew when its label changes, which would lose the keyboard's focus.
addEventListener("keydown", (event) => {
  const button = event.composedPath()[0], root = button.getRootNode();
  if (button.localName !== "button" || root === document) return;
  const observer = new MutationObserver(() => {
    if (button.isConnected) return;
    if (document.activeElement === document.body) root.querySelector("button")?.focus();
  });
  observer.observe(root, { childList: true, subtree: true });
  addEventListener("keydown", () => observer.disconnect(), { once: true, capture: true });
  addEventListener("pointerdown", () => observer.disconnect(), { once: true, capture: true });
});

// Bokeh gives a slider's handle no name, and makes a new handle whenever it redraws the slider.
setInterval(() => {
  for (const { model, shadow_el } of window.Bokeh?.index.all_views() ?? []) {
    const handle = shadow_el?.querySelector("[role=slider]:not([aria-label])");
    handle?.setAttribute("aria-label", model.title || "Epoch");
  }
}, 500);
