// The ways to colour a cloud, as in colourings.py. Each gives a point's colour, and its value in words if it has one.

const packedColour = (red, green, blue) => red | (green << 8) | (blue << 16);

class Classes {
  hidden = new Set();  // Places in `keys`.

  constructor({ name, keys }, [column]) {
    Object.assign(this, { name, keys, column, palette: Uint32Array.from(keys, key => packedColour(...key.colour)) });
  }

  colour(point) {
    return this.palette[this.column.at(point)];
  }

  words(point) {
    return this.keys[this.column.at(point)].name;
  }
}

class Scale {
  constructor({ name, low, high, unit, ends, ramp, blank }, [column]) {
    Object.assign(this, { name, low, span: high - low || 1, unit, ends, ramp, column, blank: packedColour(...blank) });
    this.palette = Uint32Array.from({ length: 256 }, (_, level) => {
      const place = level / 255 * (ramp.length - 1), below = ramp[Math.floor(place)], above = ramp[Math.ceil(place)];
      return packedColour(...below.map((channel, i) => channel + (above[i] - channel) * (place % 1)));
    });
  }

  colour(point) {
    const share = (this.column.at(point) - this.low) / this.span;
    return Number.isNaN(share) ? this.blank : this.palette[Math.round(255 * clamp(share, 0, 1))];
  }

  words(point) {
    return this.unit === "share" ? percent(this.column.at(point)) : this.column.text(point);
  }
}

class Colours {
  constructor({ name }, [red, green, blue]) {
    Object.assign(this, { name, red, green, blue });
  }

  colour(point) {
    return packedColour(this.red.at(point), this.green.at(point), this.blue.at(point));
  }
}

const COLOURINGS = { classes: Classes, scale: Scale, colours: Colours };

// For each point, whether none of its classes is hidden.
function visiblePoints(cloud) {
  const visible = new Uint8Array(cloud.count).fill(1);
  for (const { hidden, keys, column } of cloud.colourings.filter(one => one.hidden?.size)) {
    const shown = Uint8Array.from(keys, (_, place) => !hidden.has(place));
    for (let point = 0; point < cloud.count; point++) visible[point] &= shown[column.at(point)];
  }
  return visible;
}

// Four bytes a point: red, green, blue, and how brightly it is lit, which is 0 if it is hidden.
function paint(cloud, colouring, visible) {
  const colours = new Uint32Array(cloud.count);
  for (let point = 0; point < cloud.count; point++) {
    if (visible[point]) colours[point] = colouring.colour(point) | (255 * (cloud.light?.at(point) ?? 1)) << 24;
  }
  return colours;
}
