// What the colours mean. A class's entry hides it, or all the others.

const MOST_KEYS = 100;

function legendOf(colouring, options) {
  const entries = colouring.keys ? classEntries(colouring, options) : colouring.ramp ? [scaleEntry(colouring)] : [];
  const heading = element("li", { className: "aside" }, colouring.name);
  return entries.length ? element("ul", { className: "legend", ariaLabel: colouring.name }, heading, ...entries) : "";
}

function scaleEntry({ ramp, ends: [low, high] }) {
  const bar = element("i", { className: "ramp" });
  bar.style.background = `linear-gradient(to right, ${ramp.map(colour => `rgb(${colour})`)})`;
  return element("li", {}, low, bar, high);
}

// The commonest classes in their own order, and then the rest as one.
function groupsOf(keys) {
  const ranked = [...keys.keys()].sort((a, b) => keys[b].size - keys[a].size), rest = ranked.splice(MOST_KEYS);
  const groups = ranked.sort((a, b) => a - b).map(place => ({ ...keys[place], places: [place] }));
  const size = rest.reduce((sum, place) => sum + keys[place].size, 0);
  return rest.length ? [...groups, { name: `${counted(rest.length)} more`, size, places: rest }] : groups;
}

// Points that were drawn from a mesh are no count of anything, so `asShares` gives their share of its surface.
function classEntries({ keys, hidden }, { asShares, onChange }) {
  const total = keys.reduce((sum, key) => sum + key.size, 0), groups = groupsOf(keys);
  const isShown = ({ places }) => !hidden.has(places[0]);
  const switches = [];

  function show(wanted) {
    const others = groups.filter(group => !wanted(group));
    hidden.clear();
    for (const { places } of others) places.forEach(place => hidden.add(place));
    groups.forEach((group, i) => { switches[i].ariaPressed = isShown(group); });
    onChange();
  }

  return groups.map(group => {
    const swatch = element("i"), name = element("bdi", {}, group.name);
    if (group.colour) swatch.style.background = `rgb(${group.colour})`;
    const size = element("span", { className: "aside" }, asShares ? percent(group.size / total) : counted(group.size));
    const toggle = element("button", { className: "key", ariaPressed: isShown(group) }, swatch, name, " ", size);
    toggle.title = `${percent(group.size / total)}. Click to hide or show`;
    toggle.onclick = () => show(one => isShown(one) !== (one === group));
    switches.push(toggle);
    const only = element("button", { className: "only", ariaLabel: `Only ${group.name}` }, "only");
    only.onclick = () => {
      const isAlone = groups.every(one => isShown(one) === (one === group));
      show(one => isAlone || one === group);
    };
    return element("li", {}, toggle, only);
  });
}
