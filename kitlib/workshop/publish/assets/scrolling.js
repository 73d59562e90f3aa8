// Keeps what is too wide for a phone readable, and says where the reader can scroll.

const SMALLEST_SCALE = 0.8; // a picture's labels are then about 11 pixels tall
const SMALLEST_WHOLE = 0.6; // a picture that fits at this scale is shown whole until it is tapped

function watchWidths() {
  const room = document.querySelector("main > *").clientWidth;
  for (const image of document.querySelectorAll(".jp-RenderedImage img")) {
    const scale = room / image.naturalWidth;
    if (SMALLEST_WHOLE <= scale && scale < SMALLEST_SCALE)
      image.parentElement.classList.add("scrolls", "whole");
    image.style.minWidth = `${image.naturalWidth * SMALLEST_SCALE}px`;
    image.onclick = () => image.closest(".scrolls")?.classList.toggle("whole");
  }
  markWidths();
  addEventListener("resize", markWidths);
  addEventListener("toggle", markWidths, true); // what is folded away has no width
}

function markWidths() {
  const isTooWide = (box) => box.scrollWidth > box.parentElement.clientWidth + 1;
  // A table holds sentences, so its cells go one below another, each under its heading.
  for (const table of document.querySelectorAll("table")) {
    table.classList.remove("stacked");
    const headings = table.querySelector("tr:first-child:not(:has(td))");
    headings?.classList.add("headings");
    for (const cell of table.querySelectorAll("td"))
      cell.dataset.heading = headings?.cells[cell.cellIndex]?.textContent ?? "";
    const isSqueezed = [...table.querySelectorAll("td")].some(
      (cell) => cell.clientHeight > 5 * cell.clientWidth && cell.textContent.length > 200,
    );
    table.classList.toggle("stacked", isTooWide(table) || isSqueezed);
  }
  for (const box of document.querySelectorAll("pre, .jp-RenderedImage:not(.whole)")) {
    box.classList.remove("scrolls"); // its label changes how the padding counts in the width
    box.classList.toggle("scrolls", box.scrollWidth > box.clientWidth + 1);
  }
}
