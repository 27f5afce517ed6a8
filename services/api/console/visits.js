// The pages that were left last, so that Back shows each with its rows, its scroll and its focus.

const maxVisits = 20;

/** @typedef {{page: {key: number}, scroll?: number, focus?: string}} Visit */

/** @type {Map<number, Visit>} By the key of an entry in the history. */
const visits = new Map();

/** @returns {{scroll: number, focus?: string}} */
function place() {
  const { dataset, parentElement } = document.activeElement ?? {};
  const row = parentElement?.matches(".rows > [data-key]") && `.rows > [data-key="${CSS.escape(parentElement.dataset.key)}"] > a`;
  const turn = dataset?.turn && `${document.activeElement.closest(".pager").localName} [data-turn=${dataset.turn}]`;
  return { scroll: scrollY, focus: row || turn };
}

/**
 * @param {{key: number}} page
 * @param {{scroll?: number, focus?: string}} [at] Where the reader was, if the screen does not show it.
 * @returns {void}
 */
export function remember(page, at = place()) {
  visits.set(page.key, { ...at, page });
  if (visits.size > maxVisits) visits.delete(visits.keys().next().value);
}

/**
 * @param {number} key
 * @returns {Visit | undefined}
 */
export function recall(key) {
  const visit = visits.get(key);
  visits.delete(key);
  return visit;
}

export const forgetVisits = () => visits.clear();
