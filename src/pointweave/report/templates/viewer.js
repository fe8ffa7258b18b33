// One cloud, in one or several views that share a camera.

const LEAST_RADIUS = 0.75, MOST_RADIUS = 5, MOST_MESH_RADIUS = 16;  // In CSS pixels.
const SMALL_VIEW = 150000, MOST_PIXELS = 4e6;  // In pixels.
const COARSE_COUNT = 50000;
const DIRECTIONS = {
  top: { azimuth: 0, elevation: Math.PI / 2 },
  front: { azimuth: 0, elevation: 0 },
  side: { azimuth: Math.PI / 2, elevation: 0 },
};

class Viewer {
  camera = new Camera();
  #panes = [];  // For each view: its colouring, its canvas, its marks and its points' colours.
  #dotScale = 1;
  #isMoved = false;  // Since the cloud was fitted to the frame.
  #needsPivot = false;
  #chosenPivot = null;

  constructor(article, cloud) {
    Object.assign(this, { article, cloud, views: article.querySelector(".views"), visible: visiblePoints(cloud) });
    this.readout = article.querySelector(".readout");
    this.shown = cloud.views;
    this.#listLegends();
    if (!Renderer.shared) return;

    article.classList.add("live");
    this.views.tabIndex = 0;
    this.pacer = new Pacer(cloud.count, count => this.#draw(count));
    Object.assign(this.camera, cloud.direction);
    this.colourBy(cloud.views);
    for (const listen of [listenToPointers, listenToKeys, listenToTools]) listen(this);
    new ResizeObserver(() => this.#resize()).observe(this.views);
  }

  colourBy(names) {
    this.shown = names;
    this.#forgetColours();
    this.#panes = names.map(name => ({
      colouring: this.cloud.colourings.find(one => one.name === name),
      canvas: element("canvas"),
      pointMark: element("b", { className: "mark", hidden: true }),
      pivotMark: element("b", { className: "mark pivot", hidden: true }),
    }));
    this.views.replaceChildren(...this.#panes.map(({ colouring, canvas, pointMark, pivotMark }) => element(
      "figure", {},
      element("div", { className: "pane" }, canvas, pointMark, pivotMark),
      names.length > 1 ? element("figcaption", {}, colouring.name) : "",
    )));
    this.#listLegends();
    this.#resize();
  }

  showAll() {
    for (const colouring of this.cloud.colourings) colouring.hidden?.clear();
    this.#listLegends();
    this.#filter();
    this.views.focus();
  }

  scaleDots(scale) {
    this.#dotScale = scale;
    this.#changed();
  }

  reset() {
    Object.assign(this.camera, this.cloud.direction);
    this.#chosenPivot = null;
    this.#fit();
  }

  // A detail that was sought out stays in view.
  lookFrom(side) {
    this.#findPivot();
    Object.assign(this.camera, DIRECTIONS[side]);
    if (this.#isMoved) this.#changed();
    else this.#fit();
  }

  turn(right, down) {
    this.#findPivot();
    this.camera.turn(right, down);
    this.#changed();
  }

  move(right, down) {
    this.camera.move(right, down);
    this.#isMoved = this.#needsPivot = true;
    this.#changed();
  }

  zoom(factor, spot) {
    this.camera.zoom(factor, spot);
    this.#isMoved = this.#needsPivot = true;
    this.#changed();
  }

  choosePivot(spot, reach) {
    const point = this.#pointAt(spot, reach);
    if (point === null) return this.reset();
    this.camera.pivotOn(this.#placeOf(point));
    this.#chosenPivot = point;
    this.#isMoved = true;
    this.#mark("pivotMark", point);
  }

  // Says what the point at a spot is. A spot of null clears it.
  describe(spot, reach) {
    const point = spot && this.#pointAt(spot, reach), { colourings, coordinates } = this.cloud;
    this.#mark("pointMark", point);
    this.readout.hidden = point === null;
    if (point === null) return;
    // Height and errors follow from the rest.
    const told = colourings.filter(one => one.words && !["Height", "Errors"].includes(one.name));
    const facts = [
      ...told.map(one => [one.name, one.words(point)]),
      ...(coordinates ?? []).map((column, axis) => ["xyz"[axis], column.text(point)]),
    ];
    this.readout.hidden = !facts.length;
    this.readout.classList.toggle("low", spot[1] < 0);  // Out of the pointer's way.
    this.readout.replaceChildren(...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
  }

  // Where a pointer is, from the middle of the view that is closest to it.
  spotOf({ clientX, clientY }) {
    const spots = this.#panes.map(({ canvas }) => {
      const { x, y, width, height } = canvas.getBoundingClientRect();
      return [clientX - x - width / 2, clientY - y - height / 2];
    });
    return spots.sort((a, b) => Math.hypot(...a) - Math.hypot(...b))[0];
  }

  get #frame() {
    const { clientWidth, clientHeight } = this.#panes[0].canvas;
    return [clientWidth, clientHeight];
  }

  #radius(count = this.cloud.count) {
    const { radius, light, count: total } = this.cloud;
    // Fewer dots must be larger, and more so as they fall at random.
    const closing = radius * (count < total ? 1.25 * Math.sqrt(total / count) : 1) * this.camera.scale;
    return this.#dotScale * clamp(closing, LEAST_RADIUS, light ? MOST_MESH_RADIUS : MOST_RADIUS);
  }

  #placeOf(point) {
    return [...this.cloud.places.subarray(3 * point, 3 * point + 3)];
  }

  #pointAt(spot, reach) {
    return this.camera.pointAt(this.cloud.places, this.visible, spot, this.#radius(), reach);
  }

  // After moving or zooming, turn about what is in the middle, unless a chosen point is still in view.
  #findPivot() {
    if (!this.#needsPivot) return;
    this.#needsPivot = false;
    if (this.#chosenPivot !== null && this.#frame.every((side, i) => Math.abs(this.camera.offset[i]) < side / 2)) return;
    this.#chosenPivot = null;
    const point = this.#pointAt([0, 0], Infinity);
    if (point !== null) this.camera.pivotOn(this.#placeOf(point));
  }

  #mark(name, point) {
    for (const { [name]: mark } of this.#panes) {
      mark.hidden = point === null;
      if (point !== null) mark.style.translate = this.camera.onScreen(this.#placeOf(point)).map(at => `${at}px`).join(" ");
    }
  }

  // A colouring that hides points keeps its legend, whatever is shown.
  #listLegends() {
    const { colourings, light } = this.cloud, options = { asShares: Boolean(light), onChange: () => this.#filter() };
    const shown = this.shown.map(name => colourings.find(one => one.name === name));
    const listed = [...new Set([...shown, ...colourings.filter(one => one.hidden?.size)])];
    this.article.querySelector(".legends").replaceChildren(...listed.map(one => legendOf(one, options)));
    this.article.querySelector(".legends").inert = !Renderer.shared;
  }

  #filter() {
    this.visible = visiblePoints(this.cloud);
    this.article.querySelector("[name=all]").disabled = !this.cloud.colourings.some(one => one.hidden?.size);
    this.#forgetColours();
    this.#changed();
  }

  #forgetColours() {
    for (const pane of this.#panes) {
      Renderer.shared?.forget(pane.colours);
      pane.colours = null;
    }
  }

  #resize() {
    if (this.#isMoved) this.#changed();
    else this.#fit();
  }

  #fit() {
    this.camera.fit(this.cloud.places, ...this.#frame);
    this.#isMoved = this.#needsPivot = false;
    this.#changed();
  }

  #changed() {
    this.describe(null);
    this.views.ariaBusy = true;
    this.pacer.request();
  }

  #draw(count) {
    const [width, height] = this.#frame, { cloud, camera } = this;
    if (!width || !height) return;
    // A small view can afford more pixels than the screen has, for smooth edges.
    const wanted = width * height < SMALL_VIEW ? Math.max(devicePixelRatio, 2) : devicePixelRatio;
    // A machine that can move only a few points is slow at pixels too, and its large dots need fewer.
    const isCoarse = count < Math.min(COARSE_COUNT, cloud.count);
    const density = isCoarse ? 0.5 : Math.min(wanted, Math.sqrt(MOST_PIXELS / width / height));
    const size = { width: Math.round(width * density), height: Math.round(height * density) };
    for (const pane of this.#panes) {
      if (pane.canvas.width !== size.width || pane.canvas.height !== size.height) Object.assign(pane.canvas, size);
      const colours = pane.colours ??= paint(cloud, pane.colouring, this.visible);
      Renderer.shared?.draw(pane.canvas, { places: cloud.places, colours, count, camera, radius: this.#radius(count) });
    }
    this.#mark("pivotMark", this.#chosenPivot);
    this.views.ariaBusy = count < cloud.count;
  }
}

// A report's clouds wait until they are scrolled to.
const waitingPlots = new IntersectionObserver(async entries => {
  const articles = entries.filter(entry => entry.isIntersecting).map(entry => entry.target);
  articles.forEach(article => waitingPlots.unobserve(article));
  for (const article of articles) {
    article.querySelector(".no-webgl").hidden = Boolean(Renderer.shared);
    const data = article.querySelector("script");
    new Viewer(article, await unpack(data.text));
    data.remove();
  }
}, { rootMargin: "200px" });
document.querySelectorAll(".plot").forEach(article => waitingPlots.observe(article));
