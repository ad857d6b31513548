// One image's strokes as pixels of 0, 1 and 2. Edits are runs of [first, length, value, expected].

const ANY = -1;
const COLOURS = [[0, 0, 0, 0], [255, 64, 64, 255], [64, 128, 255, 255]];

export class Raster {
  #touched = new Map(); // pixel -> its value before the stroke in progress

  constructor(canvas, width, height) {
    Object.assign(canvas, { width, height });
    Object.assign(this, { width, height, context: canvas.getContext("2d") });
    this.values = new Uint8Array(width * height);
    this.picture = new ImageData(width, height);
  }

  apply(runs) {
    for (const [first, length, value, expected = ANY] of runs) {
      for (let pixel = first; pixel < first + length; pixel++) {
        if (expected === ANY || this.values[pixel] === expected) this.#set(pixel, value);
      }
    }
    this.context.putImageData(this.picture, 0, 0);
  }

  // Paints every pixel whose centre is within the radius of the segment. Nothing is blended.
  paint(from, to, radius, value) {
    const span = (a, b, size) => [
      Math.max(Math.floor(Math.min(a, b) - radius), 0),
      Math.min(Math.ceil(Math.max(a, b) + radius), size),
    ];
    const [left, right] = span(from.x, to.x, this.width);
    const [top, bottom] = span(from.y, to.y, this.height);
    const dx = to.x - from.x, dy = to.y - from.y, squared = dx * dx + dy * dy || 1;
    for (let row = top; row < bottom; row++) {
      for (let column = left; column < right; column++) {
        const x = column + 0.5 - from.x, y = row + 0.5 - from.y, pixel = row * this.width + column;
        const along = Math.min(Math.max((x * dx + y * dy) / squared, 0), 1);
        if ((x - along * dx) ** 2 + (y - along * dy) ** 2 <= radius ** 2 && this.values[pixel] !== value) {
          this.#touched.set(pixel, this.values[pixel]);
          this.#set(pixel, value);
        }
      }
    }
    this.context.putImageData(this.picture, 0, 0, left, top, right - left, bottom - top);
  }

  // Ends the stroke, and gives the edits that make and unmake it. Unmaking leaves alone
  // whatever another tab has drawn over it since.
  finish() {
    const redo = [], undo = [];
    for (const pixel of Uint32Array.from(this.#touched.keys()).sort()) {
      const before = this.#touched.get(pixel), last = undo.at(-1);
      if (last && last[0] + last[1] === pixel && last[2] === before) redo.at(-1)[1] = ++last[1];
      else {
        redo.push([pixel, 1, this.values[pixel], ANY]);
        undo.push([pixel, 1, before, this.values[pixel]]);
      }
    }
    this.#touched.clear();
    return { redo, undo };
  }

  #set(pixel, value) {
    this.values[pixel] = value;
    this.picture.data.set(COLOURS[value], 4 * pixel);
  }
}
