// Points are drawn as small balls with a depth buffer, on 2D canvases: a page may have only about 16 WebGL contexts.
"use strict";

function unpack(text) {
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return bytes;
}

// For each pixel, the nearest point and its depth.
function project(points, eye, radius, width, height) {
  const depth = new Float32Array(width * height).fill(Infinity), owner = new Int32Array(width * height);
  const scale = 0.48 * eye.zoom * Math.min(width, height) / 32767, reach = Math.floor(radius);
  const [sinA, cosA] = [Math.sin(eye.azimuth), Math.cos(eye.azimuth)];
  const [sinE, cosE] = [Math.sin(eye.elevation), Math.cos(eye.elevation)];
  for (let i = 0; i < points.length; i += 3) {
    const x = points[i] * scale, y = points[i + 1] * scale, z = points[i + 2] * scale, away = y * cosA - x * sinA;
    const column = Math.round(width * (0.5 + eye.x * eye.zoom) + x * cosA + y * sinA);
    const row = Math.round(height * (0.5 + eye.y * eye.zoom) - z * cosE - away * sinE);
    const distance = away * cosE - z * sinE;
    for (let v = Math.max(row - reach, 0); v <= Math.min(row + reach, height - 1); v++) {
      for (let u = Math.max(column - reach, 0); u <= Math.min(column + reach, width - 1); u++) {
        const bulge = radius * radius - (u - column) * (u - column) - (v - row) * (v - row), pixel = v * width + u;
        if (bulge >= 0 && distance - Math.sqrt(bulge) < depth[pixel]) {
          depth[pixel] = distance - Math.sqrt(bulge);
          owner[pixel] = i;
        }
      }
    }
  }
  return { depth, owner };
}

// A pixel is darker where something nearer stands beside it, which shows shape without normals.
function paint({ depth, owner }, radius, width, height, palettes) {
  const images = palettes.map(() => new ImageData(width, height)), step = Math.max(Math.round(radius / 2), 2);
  const shifts = [step, -step, step * width, -step * width];
  for (let pixel = 0; pixel < depth.length; pixel++) {
    if (depth[pixel] === Infinity) continue;
    let behind = 0;
    for (const shift of shifts) {
      const gap = depth[pixel] - depth[pixel + shift];
      if (gap > 0) behind += Math.min(gap, 8 * step);
    }
    const light = Math.exp(-0.035 * behind / step);
    for (let view = 0; view < images.length; view++) {
      const data = images[view].data;
      for (let c = 0; c < 3; c++) data[4 * pixel + c] = light * palettes[view][owner[pixel] + c];
      data[4 * pixel + 3] = 255;
    }
  }
  return images;
}

function attach(views) {
  const points = new Int16Array(unpack(views.dataset.points).buffer), canvases = [...views.querySelectorAll("canvas")];
  const palettes = canvases.map(canvas => unpack(canvas.dataset.colours));
  const start = { azimuth: +views.dataset.azimuth, elevation: +views.dataset.elevation, zoom: 1, x: 0, y: 0 };
  const eye = { ...start };
  let last = null, waiting = false;

  function draw() {
    waiting = false;
    const { clientWidth, clientHeight } = canvases[0];
    if (!clientWidth || !clientHeight) return;
    const density = Math.min(2, 1600 / Math.sqrt(clientWidth * clientHeight));
    const width = Math.ceil(clientWidth * density), height = Math.ceil(clientHeight * density);
    const radius = Math.max(views.dataset.radius * Math.min(width, height) * Math.sqrt(eye.zoom), 1.5);
    paint(project(points, eye, radius, width, height), radius, width, height, palettes).forEach((image, view) => {
      Object.assign(canvases[view], { width, height }).getContext("2d").putImageData(image, 0, 0);
    });
  }

  function look(change) {
    Object.assign(eye, change);
    if (!waiting) requestAnimationFrame(draw);
    waiting = true;
  }

  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
  const turn = (right, down) => look({
    azimuth: eye.azimuth - right / 100,
    elevation: clamp(eye.elevation + down / 100, -Math.PI / 2, Math.PI / 2),
  });
  const move = (right, down) => look({
    x: eye.x + right / canvases[0].clientWidth / eye.zoom,
    y: eye.y + down / canvases[0].clientHeight / eye.zoom,
  });

  views.onpointerdown = event => {
    views.setPointerCapture(event.pointerId);
    last = event;
  };
  views.onpointermove = event => {
    if (last?.pointerId !== event.pointerId) return;
    (event.shiftKey ? move : turn)(event.clientX - last.clientX, event.clientY - last.clientY);
    last = event;
  };
  views.onlostpointercapture = () => { last = null; };
  views.ondblclick = () => look(start);
  views.onkeydown = event => {
    const arrow = { ArrowLeft: [-15, 0], ArrowRight: [15, 0], ArrowUp: [0, -15], ArrowDown: [0, 15] }[event.key];
    if (!arrow) return;
    event.preventDefault();
    turn(...arrow);
  };
  views.addEventListener("wheel", event => {
    if (!event.ctrlKey) return; // The wheel alone scrolls the page.
    event.preventDefault();
    look({ zoom: clamp(eye.zoom * Math.exp(-clamp(event.deltaY, -25, 25) / 100), 0.5, 50) });
  }, { passive: false });
  new ResizeObserver(draw).observe(views);
}

document.querySelectorAll(".views").forEach(attach);
