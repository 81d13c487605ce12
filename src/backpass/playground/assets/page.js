const { query, mostBytes } = document.querySelector("#page").dataset;

// One byte over the limit is enough for the server to refuse the file in its own words.
function upload(file) {
  if (!file) return;
  const body = file.slice(0, Number(mostBytes) + 1);
  fetch(`table${query}&name=${encodeURIComponent(file.name)}`, { method: "POST", body });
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
  code.textContent = await (await fetch(`run.py${query}`)).text();
});
