// From the mouse, fingers and keys to a viewer's actions.

const TAP_PIXELS = 6, DOUBLE_TAP_PIXELS = 30, DOUBLE_TAP_TIME = 400, KEY_PIXELS = 20;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);

function listenToPointers(viewer) {
  const { views } = viewer, pressed = new Map();
  let tap = null, lastTap = null;  // A press counts as a tap until it moves.

  views.oncontextmenu = event => event.preventDefault();
  views.onpointerdown = event => {
    views.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, event);
    tap = pressed.size === 1 ? event : null;
  };
  views.onpointermove = event => {
    const last = pressed.get(event.pointerId);
    if (!last) return viewer.describe(viewer.spotOf(event));
    if (tap && distance(tap, event) < TAP_PIXELS) return;
    tap = null;
    pressed.set(event.pointerId, event);
    const right = event.clientX - last.clientX, down = event.clientY - last.clientY;
    const other = [...pressed.values()].find(one => one !== event);
    if (other) {
      // Two fingers zoom about the place between them, and move with it.
      const factor = distance(event, other) / distance(last, other) || 1;
      const middle = { clientX: (last.clientX + other.clientX) / 2, clientY: (last.clientY + other.clientY) / 2 };
      viewer.zoom(factor, viewer.spotOf(middle));
      viewer.move(right / 2, down / 2);
    } else if (event.shiftKey || event.buttons > 1) {
      viewer.move(right, down);
    } else {
      viewer.turn(right, down);
    }
  };
  views.onpointerup = event => {
    if (!tap) return;
    const isSecond = event.timeStamp - lastTap?.timeStamp < DOUBLE_TAP_TIME && distance(event, lastTap) < DOUBLE_TAP_PIXELS;
    if (isSecond) viewer.choosePivot(viewer.spotOf(event));
    viewer.describe(viewer.spotOf(event));
    lastTap = isSecond ? null : event;
  };
  views.onlostpointercapture = event => pressed.delete(event.pointerId);
  views.onpointerleave = event => event.pointerType === "mouse" && viewer.describe(null);
  views.addEventListener("wheel", event => {
    // The wheel scrolls a page past a view that has not been clicked.
    if (!event.ctrlKey && !viewer.article.matches(".whole, :focus-within")) return;
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : event.ctrlKey ? 4 : 1);  // A trackpad's pinch has Ctrl.
    viewer.zoom(Math.exp(-clamp(pixels, -120, 120) / 400), viewer.spotOf(event));
  }, { passive: false });
}

function listenToKeys(viewer) {
  const middle = [0, 0];
  const actions = {
    "+": () => viewer.zoom(1.25, middle),
    "=": () => viewer.zoom(1.25, middle),
    "-": () => viewer.zoom(0.8, middle),
    t: () => viewer.lookFrom("top"),
    f: () => viewer.lookFrom("front"),
    s: () => viewer.lookFrom("side"),
    r: () => viewer.reset(),
    enter: () => {
      viewer.choosePivot(middle, Infinity);
      viewer.describe(middle, Infinity);
    },
  };
  viewer.views.onkeydown = event => {
    const arrow = ARROWS[event.key]?.map(step => KEY_PIXELS * step), action = actions[event.key.toLowerCase()];
    if (event.ctrlKey || event.metaKey || event.altKey || !(arrow || action)) return;
    event.preventDefault();
    if (action) action();
    else if (event.shiftKey) viewer.move(...arrow);
    else viewer.turn(...arrow);
  };
}

function listenToTools(viewer) {
  const { article } = viewer, tool = name => article.querySelector(`[name=${name}]`);
  for (const side of ["top", "front", "side"]) tool(side).onclick = () => viewer.lookFrom(side);
  tool("reset").onclick = () => viewer.reset();
  tool("all").onclick = () => viewer.showAll();
  tool("dots").oninput = event => viewer.scaleDots(2 ** event.target.value);

  const { views, colourings } = viewer.cloud, menu = tool("colouring");
  const choices = [...(views.length > 1 ? [views] : []), ...colourings.map(one => [one.name])];
  for (const names of choices) menu.add(new Option(names.length > 1 ? "Side by side" : names[0]));
  menu.selectedIndex = choices.findIndex(names => String(names) === String(views));
  menu.onchange = () => viewer.colourBy(choices[menu.selectedIndex]);

  const enlarge = tool("enlarge");
  if (!enlarge) return;
  enlarge.onclick = () => { enlarge.textContent = article.classList.toggle("whole") ? "Close" : "Enlarge"; };
  article.onkeydown = event => event.key === "Escape" && article.matches(".whole") && enlarge.click();
}
