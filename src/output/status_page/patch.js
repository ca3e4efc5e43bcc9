// Brings the shown page up to a fresh one. Nodes are kept, and with them the selection, the focus and open details.
"use strict";

const keyOf = (node) => `${node.nodeName} ${node.id ?? ""} ${node.dataset?.key ?? ""}`;

// Returns whether some text was left as it was, because the reader has selected it.
function patch(shown, fresh) {
  if (shown.nodeType === Node.TEXT_NODE) {
    if (shown.data === fresh.data) return false;
    const selection = getSelection();
    // An old verdict beside new advice would be worse than a lost selection.
    const mayStay = !shown.parentElement.closest(".card h2, .card dl");
    const isSelected = mayStay && !selection.isCollapsed && selection.containsNode(shown, true);
    if (!isSelected) shown.data = fresh.data;
    return isSelected;
  }
  if (shown.id === "history") return false;

  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) shown.setAttribute(name, value);

  // Moving a node would end a selection in it, so each fresh child takes the next shown one of its kind.
  let next = shown.firstChild;
  let hasKeptText = false;
  for (const child of [...fresh.childNodes]) {
    let match = next;
    while (match && keyOf(match) !== keyOf(child)) match = match.nextSibling;
    if (!match) {
      shown.insertBefore(child, next);
      continue;
    }
    while (next !== match) {
      const gone = next;
      next = next.nextSibling;
      gone.remove();
    }
    next = match.nextSibling;
    hasKeptText = patch(match, child) || hasKeptText;
  }
  while (next) {
    const gone = next;
    next = next.nextSibling;
    gone.remove();
  }
  return hasKeptText;
}
