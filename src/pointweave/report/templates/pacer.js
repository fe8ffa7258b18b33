// Keeps a moving view smooth on any machine: it draws as many points as fit in a frame, and all of them once at rest.

const FRAME_TIME = 36, REST_TIME = 200;  // In milliseconds.
const FIRST_COUNT = 100000, LEAST_COUNT = 10000;

class Pacer {
  #count = FIRST_COUNT;
  #isDue = false;
  #isRunning = false;
  #rest;

  // `draw` takes how many of the `total` points to draw.
  constructor(total, draw) {
    Object.assign(this, { total, draw });
  }

  request() {
    this.#isDue = true;
    clearTimeout(this.#rest);
    if (!this.#isRunning) this.#run();
  }

  async #run() {
    this.#isRunning = true;
    await new Promise(requestAnimationFrame);
    let count;
    while (this.#isDue) {
      this.#isDue = false;
      const start = performance.now();
      this.draw(count = Math.min(this.#count, this.total));
      await new Promise(requestAnimationFrame);
      const speed = clamp(FRAME_TIME / (performance.now() - start), 0.3, 1.5);
      this.#count = Math.max(Math.round(count * speed), LEAST_COUNT);
    }
    this.#isRunning = false;
    if (count < this.total) this.#rest = setTimeout(() => this.draw(this.total), REST_TIME);
  }
}
