"use strict";
// Tabs and search. The page is whole without this script, which never writes logged text.

const MOST_HIGHLIGHTS = 2000;
const search = document.getElementById("search");
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const panelsOf = (tabs) => all(":scope > .panel", tabs);
const tabOf = (panel) => panel.parentElement.querySelector(`:scope > nav a[href="#${panel.id}"]`);

function select(panel) {
  const tabs = panel.parentElement;
  tabs.querySelector(":scope > .current")?.classList.remove("current");
  tabs.querySelector(":scope > nav [aria-current]")?.removeAttribute("aria-current");
  panel.classList.add("current");
  tabOf(panel).setAttribute("aria-current", "true");
}

// Opens every tab and fold that an element is in.
function reveal(element) {
  for (let node = element; node; node = node.parentElement) {
    if (node.matches(".panel")) select(node);
    if (node.matches("details") && node !== element) node.open = true;
  }
}

function followAddress() {
  const target = document.getElementById(location.hash.slice(1));
  if (!target) return;
  if (target.closest("[hidden]")) filter((search.value = ""));
  reveal(target);
  target.scrollIntoView({ block: target.matches(".line") ? "center" : "start" });
}

// The ranges of a query in an element's text. A match may span several tokens of code.
function* rangesIn(element, pattern) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  let node = walker.nextNode();
  let start = 0;
  const locate = (offset, isEnd) => {
    while (offset - isEnd >= start + node.length) {
      start += node.length;
      node = walker.nextNode();
    }
    return [node, offset - start];
  };
  for (const match of element.textContent.matchAll(pattern)) {
    const range = new Range();
    range.setStart(...locate(match.index, 0));
    range.setEnd(...locate(match.index + match[0].length, 1));
    yield range;
  }
}

let matches = [];
let position = -1;

function filter(query) {
  const pattern = new RegExp(query.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
  const active = query.trim() !== "";
  matches = [];
  position = -1;
  for (const item of all("[data-search]")) {
    item.hidden = active && item.textContent.search(pattern) < 0;
    if (item.matches(".panel")) tabOf(item).hidden = item.hidden;
    if (!active || item.hidden || item.parentElement.closest("[data-search]")) continue;
    for (const range of rangesIn(item, pattern)) {
      if (matches.length === MOST_HIGHLIGHTS) break;
      matches.push(range);
    }
  }
  for (const tabs of all(".functions")) {
    const first = panelsOf(tabs).find((panel) => !panel.hidden);
    if (first && tabs.querySelector(":scope > .current").hidden) select(first);
    const match = matches.find((range) => range.startContainer.parentElement.closest(".functions") === tabs);
    if (match) reveal(match.startContainer.parentElement);
  }
  CSS.highlights?.set("match", new Highlight(...matches));
  CSS.highlights?.delete("chosen");
  tell(active);
}

function tell(active) {
  const count = matches.length + (matches.length === MOST_HIGHLIGHTS ? "+" : "");
  const words = position < 0 ? `${count} found` : `${position + 1} of ${count}`;
  document.getElementById("matches").textContent = active ? words : "";
}

function step(by) {
  if (!matches.length) return;
  position = (Math.max(position, by < 0 ? 0 : -1) + by + matches.length) % matches.length;
  const element = matches[position].startContainer.parentElement;
  reveal(element);
  element.scrollIntoView({ block: "center" });
  CSS.highlights?.set("chosen", new Highlight(matches[position]));
  tell(true);
}

for (const tabs of all(".tabs")) {
  const [first] = panelsOf(tabs);
  if (first) select(first);
}
document.body.classList.add("scripted");
followAddress();

addEventListener("hashchange", followAddress);
addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (link?.closest(".tabs > nav")) {
    event.preventDefault(); // a tab changes in place, and the page stays where it is
    select(document.getElementById(link.hash.slice(1)));
    history.replaceState(null, "", link.hash);
  } else if (link?.hash === location.hash) {
    followAddress();
  }
});
addEventListener("keydown", (event) => {
  if (event.target === search) {
    if (event.key === "Enter") step(event.shiftKey ? -1 : 1);
  } else if (event.key === "/") {
    event.preventDefault();
    search.focus();
  }
});
search.addEventListener("input", () => filter(search.value));
