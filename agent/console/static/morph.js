// Makes an element equal to a fresh copy of it, and touches only what differs. So the selection,
// the focus, the scroll position and typed text stay. What has data-keep is left as it is.

export function morph(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.data !== fresh.data) shown.data = fresh.data;
  } else if (!shown.hasAttribute("data-keep") && !shown.isEqualNode(fresh)) {
    morphAttributes(shown, fresh);
    morphChildren(shown, fresh);
  }
}

function morphAttributes(shown, fresh) {
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue; // The user unfolds.
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
}

const kindOf = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;

function morphChildren(shown, fresh) {
  // Elements are paired first, and each text goes with the element before it.
  const unpaired = Map.groupBy(shown.children, kindOf);
  let before = null;
  const pairs = [...fresh.childNodes].map((node) => {
    if (node.nodeType === Node.ELEMENT_NODE) {
      before = unpaired.get(kindOf(node))?.shift();
      return [before, node];
    }
    const text = before === null ? shown.firstChild : before?.nextSibling;
    before = text?.nodeType === node.nodeType ? text : undefined;
    return [before, node];
  });
  const kept = new Set(pairs.map(([old]) => old));
  for (const node of [...shown.childNodes]) if (!kept.has(node)) node.remove();

  let place = shown.firstChild;
  for (const [old, node] of pairs) {
    if (old) morph(old, node);
    if (old && old === place) place = place.nextSibling;
    else shown.insertBefore(old ?? node, place);
  }
}
