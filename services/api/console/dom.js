// Every element is made here, and a string only ever becomes a text node.

// h makes an element. The tag may carry classes, as in "a.button.quiet".
export function h(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length) element.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    for (const [key, value] of Object.entries(children.shift())) {
      if (key.startsWith("on")) element[key] = value;
      else if (key === "size") element.style.setProperty("--size", value);
      else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
    }
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter(Boolean);

// render changes only what differs, so a refresh keeps focus, selection and typing.
export function render(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const keys = new Set(wanted.map(keyOf));
  const known = new Map();
  for (const old of [...parent.children].filter(keyOf)) {
    if (keys.has(keyOf(old))) known.set(keyOf(old), old);
    else old.remove();
  }
  wanted.forEach((fresh, i) => {
    const here = parent.childNodes[i] ?? null;
    const old = keyOf(fresh) ? known.get(keyOf(fresh)) : here && !keyOf(here) && here;
    if (!old || old.nodeName !== fresh.nodeName) return parent.insertBefore(fresh, here);
    if (old !== here) parent.insertBefore(old, here);
    update(old, fresh);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

const keyOf = (node) => node.dataset?.key;

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  const value = fresh.value;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || old.getAttribute(name) === fresh.getAttribute(name)) continue;
    // The policy forbids the style attribute, and allows the object behind it.
    if (name === "style") old.style.setProperty("--size", fresh.style.getPropertyValue("--size"));
    else if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  for (const handler of ["onclick", "oninput", "onchange", "onsubmit"]) old[handler] = fresh[handler];
  render(old, [...fresh.childNodes]);
  if (old.matches("input, select") && old !== document.activeElement && old.value !== value) old.value = value;
}
