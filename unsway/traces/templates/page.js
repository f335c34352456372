const inspector = document.getElementById("inspector");

function open(opener) {
  const details = document.getElementById(opener.dataset.open).content.cloneNode(true);
  document.getElementById("inspected").replaceChildren(details);
  if (!inspector.open) inspector.showModal();
  inspector.querySelector("button").focus();
  inspector.scrollTop = 0;
}

function outlineHeard(event) {
  document.querySelectorAll(".cell.heard").forEach((cell) => cell.classList.remove("heard"));
  const heard = event.target.closest?.("[data-heard]")?.dataset.heard;
  for (const id of heard ? heard.split(" ") : []) document.getElementById(`${id}-cell`).classList.add("heard");
}

document.addEventListener("click", (event) => {
  const opener = event.target.closest("[data-open]");
  const onBackdrop = event.target === inspector && event.clientX < inspector.getBoundingClientRect().left;
  if (opener) open(opener);
  else if (onBackdrop || event.target.id === "close") inspector.close();
});
document.addEventListener("keydown", (event) => {
  if (event.target.matches("g[data-open]") && ["Enter", " "].includes(event.key)) {
    event.preventDefault();
    open(event.target);
  }
});
document.addEventListener("mouseover", outlineHeard);
document.addEventListener("focusin", outlineHeard);
