// A camera with no perspective, so that a view from above is a map. Screen places are in CSS pixels from the middle.

const FITTED_POINTS = 20000, LEAST_ZOOM = 0.2, MOST_ZOOM = 1e4, REACH = 12;

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

class Camera {
  azimuth = 0;
  elevation = 0;
  pivot = [0, 0, 0];  // The place in the cloud that it turns about,
  offset = [0, 0];  // and where that is on the screen.
  scale = 1;  // Pixels for the cloud's size.
  fittedScale = 1;

  // The directions to the right, downwards and away from the eye.
  get axes() {
    const [sinA, cosA] = [Math.sin(this.azimuth), Math.cos(this.azimuth)];
    const [sinE, cosE] = [Math.sin(this.elevation), Math.cos(this.elevation)];
    return [[cosA, sinA, 0], [sinA * sinE, -cosA * sinE, -cosE], [-sinA * cosE, cosA * cosE, -sinE]];
  }

  onScreen(place) {
    const axes = this.axes;
    return this.offset.map((start, i) => start + this.scale * (dot(axes[i], place) - dot(axes[i], this.pivot)));
  }

  turn(right, down) {
    this.azimuth -= right / 150;
    this.elevation = clamp(this.elevation + down / 150, -Math.PI / 2, Math.PI / 2);
  }

  move(right, down) {
    this.offset = [this.offset[0] + right, this.offset[1] + down];
  }

  // What is at `fixed` stays there.
  zoom(factor, fixed) {
    const scale = clamp(this.scale * factor, LEAST_ZOOM * this.fittedScale, MOST_ZOOM * this.fittedScale);
    this.offset = this.offset.map((start, i) => fixed[i] + (start - fixed[i]) * scale / this.scale);
    this.scale = scale;
  }

  // Nothing moves on the screen.
  pivotOn(place) {
    this.offset = this.onScreen(place);
    this.pivot = place;
  }

  // Fill a frame with the cloud, less any strays far from the rest, as `bulk` in framing.py does.
  fit(places, width, height) {
    const axes = this.axes, count = places.length / 3, sampled = Math.min(count, FITTED_POINTS);
    const along = ([x, y, z]) => {
      const values = new Float32Array(sampled);
      for (let i = 0; i < sampled; i++) values[i] = x * places[3 * i] + y * places[3 * i + 1] + z * places[3 * i + 2];
      return values.sort();
    };
    const sorted = axes.map(along), trim = Math.floor(0.005 * sampled);
    const margin = Math.max(...sorted.map(values => values.at(-1 - trim) - values[trim])) / 4 || Infinity;
    const lows = sorted.map(values => values.find(value => value >= values[trim] - margin));
    const highs = sorted.map(values => values.findLast(value => value <= values.at(-1 - trim) + margin));
    const middle = lows.map((low, i) => (low + highs[i]) / 2);
    this.pivot = [0, 1, 2].map(i => dot(middle, axes.map(axis => axis[i])));
    this.offset = [0, 0];
    this.scale = this.fittedScale = 0.94 / (Math.max((highs[0] - lows[0]) / width, (highs[1] - lows[1]) / height) || 1);
  }

  // The front one of the visible points whose dots cover `spot`, or else the closest within reach.
  pointAt(places, visible, spot, radius, reach = REACH) {
    const [[rightX, rightY], [downX, downY, downZ], [awayX, awayY, awayZ]] = this.axes;
    const [left, top] = this.onScreen([0, 0, 0]).map((origin, i) => origin - spot[i]), scale = this.scale;
    let found = null, leastGap = Math.max(reach, radius) ** 2, leastDepth = Infinity;
    for (let point = 0; point < visible.length; point++) {
      const x = places[3 * point], y = places[3 * point + 1], z = places[3 * point + 2];
      const right = left + scale * (rightX * x + rightY * y), down = top + scale * (downX * x + downY * y + downZ * z);
      const gap = Math.max(right * right + down * down, radius * radius);
      if (gap > leastGap || !visible[point]) continue;
      const depth = awayX * x + awayY * y + awayZ * z;
      if (gap < leastGap || depth < leastDepth) [found, leastGap, leastDepth] = [point, gap, depth];
    }
    return found;
  }
}
