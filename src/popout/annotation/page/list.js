// The list of images. Only the rows in view exist, so ten thousand cost no more than fifty.

const ROW = 34;

export class ImageList {
  constructor(scroller, images, onChoose) {
    Object.assign(this, { scroller, images, onChoose, rows: scroller.firstElementChild });
    this.ordered = images;
    this.rows.style.height = `${images.length * ROW}px`;
    scroller.onscroll = () => this.render();
    new ResizeObserver(() => this.render()).observe(scroller);
  }

  order(byConfidence) {
    const rank = (image) => image.confidence ?? 2;
    this.ordered = byConfidence ? this.images.toSorted((a, b) => rank(a) - rank(b)) : this.images;
    this.render();
  }

  neighbour(step) {
    return this.ordered[this.ordered.indexOf(this.current) + step];
  }

  select(image) {
    this.current = image;
    const top = this.ordered.indexOf(image) * ROW, { scrollTop, clientHeight } = this.scroller;
    this.scroller.scrollTop = Math.min(Math.max(scrollTop, top + ROW - clientHeight), top);
    this.render();
  }

  render() {
    const first = Math.floor(this.scroller.scrollTop / ROW);
    const shown = this.ordered.slice(first, first + Math.ceil(this.scroller.clientHeight / ROW) + 1);
    // Rows are reused, or one replaced under a pressed pointer would lose its click.
    while (this.rows.children.length > shown.length) this.rows.lastChild.remove();
    shown.forEach((image, index) => {
      const row = this.rows.children[index] ?? this.#newRow();
      row.style.top = `${(first + index) * ROW}px`;
      row.className = image.drawn ? "drawn" : "";
      row.ariaCurrent = image === this.current;
      row.title = row.firstChild.textContent = image.name;
      row.lastChild.textContent = image.confidence?.toFixed(2) ?? "";
      row.onclick = () => this.onChoose(image);
    });
  }

  #newRow() {
    const row = this.rows.appendChild(document.createElement("button"));
    row.append(document.createElement("span"), document.createElement("small"));
    return row;
  }
}
