// Zooming, panning and pointer input. The sheet's layers move as one, so strokes stay put.

export class Viewport {
  scale = 1; x = 0; y = 0;
  #pointers = new Map();
  #drawing = null; // the pointer that is drawing
  #fitted = true;

  // `pen` has start(point, event), move(point), end() and cancel(), in image pixels.
  constructor(stage, sheet, pen) {
    Object.assign(this, { stage, sheet, pen });
    stage.onpointerdown = (event) => this.#down(event);
    stage.onpointermove = (event) => this.#move(event);
    stage.onpointerup = stage.onpointercancel = (event) => this.#up(event);
    stage.oncontextmenu = (event) => event.preventDefault();
    stage.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY * (event.ctrlKey ? 0.01 : 0.0015)), this.#onStage(event));
    }, { passive: false });
    new ResizeObserver(() => this.#fitted && this.fit()).observe(stage);
  }

  get isDrawing() { return this.#drawing !== null; }

  show(width, height) {
    Object.assign(this, { width, height });
    Object.assign(this.sheet.style, { width: `${width}px`, height: `${height}px` });
    this.fit();
  }

  fit() {
    if (!this.width) return;
    const { clientWidth, clientHeight } = this.stage;
    this.scale = this.fitScale = Math.min((clientWidth - 16) / this.width, (clientHeight - 16) / this.height);
    this.#place((clientWidth - this.width * this.scale) / 2, (clientHeight - this.height * this.scale) / 2);
    this.#fitted = true;
  }

  zoom(factor, about = { x: this.stage.clientWidth / 2, y: this.stage.clientHeight / 2 }) {
    const scale = Math.min(Math.max(this.scale * factor, this.fitScale / 2), this.fitScale * 40);
    const change = scale / this.scale;
    this.scale = scale;
    this.#place(about.x - (about.x - this.x) * change, about.y - (about.y - this.y) * change);
  }

  #place(x, y) {
    Object.assign(this, { x, y });
    this.#fitted = false;
    this.sheet.style.transform = `translate(${x}px, ${y}px) scale(${this.scale})`;
  }

  #onStage(event) {
    const box = this.stage.getBoundingClientRect();
    return { x: event.clientX - box.left, y: event.clientY - box.top };
  }

  #inImage(event) {
    const { x, y } = this.#onStage(event);
    return { x: (x - this.x) / this.scale, y: (y - this.y) / this.scale };
  }

  #down(event) {
    // A hand resting on the screen must neither cancel a pen's stroke nor start one.
    if (this.#drawing?.pointerType === "pen") return;
    if (event.pointerType === "pen") this.#pointers.clear();
    this.stage.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, this.#onStage(event));
    if (this.isDrawing) this.pen.cancel(); // a second finger makes it a pinch
    const pans = this.#pointers.size > 1 || event.button === 1 || this.stage.classList.contains("panning");
    this.#drawing = pans ? null : event;
    if (this.isDrawing) this.pen.start(this.#inImage(event), event);
  }

  #move(event) {
    const before = this.#pointers.get(event.pointerId);
    if (!before) return;
    const now = this.#onStage(event);
    this.#pointers.set(event.pointerId, now);
    if (this.isDrawing) {
      for (const part of [...(event.getCoalescedEvents?.() ?? []), event]) this.pen.move(this.#inImage(part));
      return;
    }
    const other = [...this.#pointers.values()].find((point) => point !== now);
    const gap = (point) => Math.hypot(point.x - other.x, point.y - other.y) || 1;
    const share = other ? 0.5 : 1;
    this.#place(this.x + (now.x - before.x) * share, this.y + (now.y - before.y) * share);
    if (other) this.zoom(gap(now) / gap(before), { x: (now.x + other.x) / 2, y: (now.y + other.y) / 2 });
  }

  #up(event) {
    this.#pointers.delete(event.pointerId);
    if (this.#drawing?.pointerId !== event.pointerId) return;
    this.#drawing = null;
    this.pen.end();
  }
}
