// Draws points with WebGL, as raster.py does without. A page may have only about 16 contexts, so its views share one,
// and each keeps a copy of its last picture.

const DEPTH_RANGE = 8;  // In sizes of the cloud.

const DOTS = [`
  uniform mat3 axes;
  uniform vec3 pivot;
  uniform vec2 offset, scale;
  uniform float diameter;
  layout(location = 0) in vec3 place;
  layout(location = 1) in vec4 paint;
  flat out vec3 colour;
  void main() {
    vec3 seen = (place - pivot) * axes;
    float depth = clamp(seen.z / ${DEPTH_RANGE / 2}.0, -0.999, 0.999);
    gl_Position = paint.a == 0.0 ? vec4(2, 2, 2, 1) : vec4(seen.xy * scale + offset, depth, 1);
    gl_PointSize = diameter;
    colour = paint.rgb * paint.a;
  }`, `
  uniform float diameter;
  flat in vec3 colour;
  out vec4 pixel;
  void main() {
    if (diameter > 3.0 && length(gl_PointCoord - 0.5) > 0.5) discard;
    pixel = vec4(colour, 1);
  }`];

// A pixel is darker where something nearer stands beside it, which shows shape without normals.
const SHADOWS = [`
  void main() {
    gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1);
  }`, `
  uniform highp sampler2D colours, depths;
  uniform int near, far;
  uniform float depthInPixels;
  out vec4 pixel;
  float depthAt(int right, int up) {
    ivec2 place = ivec2(gl_FragCoord.xy) + ivec2(right, up);
    return texelFetch(depths, clamp(place, ivec2(0), textureSize(depths, 0) - 1), 0).r;
  }
  float shadow(int away) {
    vec4 beside = vec4(depthAt(-away, 0), depthAt(0, away), depthAt(away, 0), depthAt(0, -away));
    vec4 slopes = clamp((depthAt(0, 0) - beside) * depthInPixels / float(away), 0.0, 16.0);
    return dot(log2(1.0 + slopes), vec4(0.11, 0.11, 0.035, 0.035));
  }
  void main() {
    pixel = texelFetch(colours, ivec2(gl_FragCoord.xy), 0);
    if (pixel.a > 0.0) pixel.rgb *= exp(-shadow(near) - 0.7 * shadow(far));
  }`];

class Renderer {
  static #shared;

  // Null without WebGL. The browser takes a context away when it has too many, so there may have to be a new one.
  static get shared() {
    if (Renderer.#shared === undefined || Renderer.#shared?.gl.isContextLost()) {
      const gl = document.createElement("canvas").getContext("webgl2", { antialias: false, depth: false });
      Renderer.#shared = gl && new Renderer(gl);
    }
    return Renderer.#shared;
  }

  #buffers = new WeakMap();
  #textures = [];

  constructor(gl) {
    this.gl = gl;
    this.dots = this.#program(DOTS);
    this.shadows = this.#program(SHADOWS);
    this.unshaded = gl.createFramebuffer();
    gl.enableVertexAttribArray(0);
    gl.enableVertexAttribArray(1);
  }

  // The first `count` points, as dots of `radius` CSS pixels, onto a 2D canvas.
  draw(canvas, { places, colours, count, camera, radius }) {
    const { gl } = this, { width, height, clientWidth, clientHeight } = canvas, density = width / clientWidth;
    if (!this.#textures.length || gl.canvas.width !== width || gl.canvas.height !== height) this.#resize(width, height);

    let uniform = this.#use(this.dots, this.unshaded);
    const toClip = ([right, down]) => [2 * right / clientWidth, -2 * down / clientHeight];
    gl.uniformMatrix3fv(uniform("axes"), false, camera.axes.flat());
    gl.uniform3fv(uniform("pivot"), camera.pivot);
    gl.uniform2fv(uniform("offset"), toClip(camera.offset));
    gl.uniform2fv(uniform("scale"), toClip([camera.scale, camera.scale]));
    gl.uniform1f(uniform("diameter"), 2 * radius * density);
    this.#bind(places);
    gl.vertexAttribPointer(0, 3, gl.FLOAT, false, 0, 0);
    this.#bind(colours);
    gl.vertexAttribPointer(1, 4, gl.UNSIGNED_BYTE, true, 0, 0);
    gl.enable(gl.DEPTH_TEST);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.drawArrays(gl.POINTS, 0, count);

    uniform = this.#use(this.shadows, null);
    const near = Math.max(Math.round(radius * density / 2), 1);
    gl.uniform1i(uniform("depths"), 1);
    gl.uniform1i(uniform("near"), near);
    gl.uniform1i(uniform("far"), Math.max(Math.round(Math.min(width, height) / 120), 2 * near));
    gl.uniform1f(uniform("depthInPixels"), DEPTH_RANGE * camera.scale * density);
    gl.drawArrays(gl.TRIANGLES, 0, 3);

    const context = canvas.getContext("2d");
    context.clearRect(0, 0, width, height);
    context.drawImage(gl.canvas, 0, 0);
  }

  // Frees the memory of an array that will not be drawn again.
  forget(array) {
    this.gl.deleteBuffer(this.#buffers.get(array) ?? null);
    this.#buffers.delete(array);
  }

  #program(sources) {
    const { gl } = this, program = gl.createProgram();
    [gl.VERTEX_SHADER, gl.FRAGMENT_SHADER].forEach((type, i) => {
      const shader = gl.createShader(type);
      gl.shaderSource(shader, `#version 300 es\nprecision highp float;${sources[i]}`);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    });
    gl.linkProgram(program);
    return program;
  }

  #use(program, framebuffer) {
    this.gl.useProgram(program);
    this.gl.bindFramebuffer(this.gl.FRAMEBUFFER, framebuffer);
    return name => this.gl.getUniformLocation(program, name);
  }

  // An array goes to the graphics card once.
  #bind(array) {
    const { gl } = this, isNew = !this.#buffers.has(array);
    if (isNew) this.#buffers.set(array, gl.createBuffer());
    gl.bindBuffer(gl.ARRAY_BUFFER, this.#buffers.get(array));
    if (isNew) gl.bufferData(gl.ARRAY_BUFFER, array, gl.STATIC_DRAW);
  }

  #resize(width, height) {
    const { gl } = this, kinds = [[gl.RGBA8, gl.COLOR_ATTACHMENT0], [gl.DEPTH_COMPONENT32F, gl.DEPTH_ATTACHMENT]];
    Object.assign(gl.canvas, { width, height });
    gl.viewport(0, 0, width, height);
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.unshaded);
    this.#textures.forEach(texture => gl.deleteTexture(texture));
    this.#textures = kinds.map(([format, attachment], unit) => {
      const texture = gl.createTexture();
      gl.activeTexture(gl.TEXTURE0 + unit);
      gl.bindTexture(gl.TEXTURE_2D, texture);
      gl.texStorage2D(gl.TEXTURE_2D, 1, format, width, height);
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.NEAREST);
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAG_FILTER, gl.NEAREST);
      gl.framebufferTexture2D(gl.FRAMEBUFFER, attachment, gl.TEXTURE_2D, texture, 0);
      return texture;
    });
  }
}
