// Typed access to the elements of page.html.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new TypeError(`the page has no ${type.name} #${id}`);
  return element;
}

/**
 * @param {string} tag
 * @param {string} text
 */
export function textElement(tag, text) {
  const element = document.createElement(tag);
  element.textContent = text;
  return element;
}

/**
 * Calls back when a canvas in the element must be painted anew.
 * @param {HTMLElement} element
 * @param {() => void} callback
 */
export function onScreenChange(element, callback) {
  new ResizeObserver(callback).observe(element);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", callback);
  // A move to another monitor changes the ratio without a resize.
  const watchPixelRatio = () => {
    const query = matchMedia(`(resolution: ${devicePixelRatio}dppx)`);
    query.addEventListener("change", callback, { once: true });
    query.addEventListener("change", watchPixelRatio, { once: true });
  };
  watchPixelRatio();
}
