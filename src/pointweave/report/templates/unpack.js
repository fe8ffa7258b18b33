// Reads what packing.py wrote.

const COLUMN_TYPES = {
  uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, float32: Float32Array, float64: Float64Array,
};

// A number for each point, exactly as the file has it.
class Column {
  constructor({ type, decimals, first = 0 }, bytes, count) {
    this.stored = new COLUMN_TYPES[type](count);
    this.decimals = decimals;
    this.first = first;
    this.steps = 10 ** (decimals ?? 0);
    const own = new Uint8Array(this.stored.buffer), width = this.stored.BYTES_PER_ELEMENT;
    for (let byte = 0; byte < width; byte++) {
      for (let point = 0; point < count; point++) own[point * width + byte] = bytes[byte * count + point];
    }
  }

  at(point) {
    return (this.first + this.stored[point]) / this.steps;
  }

  text(point) {
    const value = this.at(point);
    if (this.decimals !== undefined) return value.toFixed(this.decimals);
    if (this.stored instanceof Float64Array || !Number.isFinite(value)) return String(value);
    // The fewest digits that give the same float32. Any more would be noise.
    for (let digits = 1; ; digits++) {
      const short = Number(value.toPrecision(digits));
      if (Math.fround(short) === value) return String(short);
    }
  }
}

function fromBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return bytes;
}

// Centred and scaled in float64 first, so that survey coordinates keep their detail in float32.
function placesOf(axes, { count, middle, size }) {
  const places = new Float32Array(3 * count);
  axes.forEach((column, axis) => {
    for (let point = 0; point < count; point++) places[3 * point + axis] = (column.at(point) - middle[axis]) / size;
  });
  return places;
}

async function unpack(text) {
  const stream = new Response(fromBase64(text)).body.pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let offset = 4 + new DataView(bytes.buffer).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(bytes.subarray(4, offset)));
  const columns = header.columns.map(description => {
    const column = new Column(description, bytes.subarray(offset), header.count);
    offset += column.stored.byteLength;
    return column;
  });
  const chosen = numbers => numbers?.map(number => columns[number]);
  return {
    ...header,
    places: placesOf(chosen(header.points), header),
    coordinates: chosen(header.coordinates),
    light: columns[header.light],
    colourings: header.colourings.map(one => new COLOURINGS[one.kind](one, chosen(one.columns))),
  };
}
