// Text becomes a text node here, so nothing that a user named is ever read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const counted = count => count.toLocaleString("en");
const percent = share => `${(100 * share).toFixed(1)}%`;
