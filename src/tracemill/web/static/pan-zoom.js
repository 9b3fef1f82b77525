// <pan-zoom> holds an SVG drawing, which can be dragged, and zoomed by wheel, buttons or keys.
// It shows the whole drawing, at any size of the window, until the user moves it.
// With --opening-scale, a drawing that would be much smaller than that opens at its top left corner instead.

const MARGIN = 8;
// The frame grows, up to the window's height, to show a tall drawing at this scale.
const READABLE = 0.75;
const MOVES = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] };

customElements.define(
  "pan-zoom",
  class extends HTMLElement {
    connectedCallback() {
      this.drawing = this.querySelector("svg");
      this.size = { width: this.drawing.width.baseVal.value, height: this.drawing.height.baseVal.value };
      this.fit();
      // Fitting changes the height, which an observer must not do in the frame in which it is called.
      const refit = () => requestAnimationFrame(() => this.hasAttribute("data-fitted") && this.fit());
      this.resizes = new ResizeObserver(refit);
      this.resizes.observe(this);
      this.addEventListener("wheel", this.onWheel, { passive: false });
      this.addEventListener("pointerdown", this.onPress);
      this.addEventListener("keydown", this.onKey);
      this.addEventListener("click", this.onClick, true);
      this.addEventListener("dragstart", (event) => event.preventDefault());
      this.addEventListener("focusin", this.onFocus);
    }

    disconnectedCallback() {
      this.resizes.disconnect();
    }

    place(x, y, scale) {
      this.removeAttribute("data-fitted");
      Object.assign(this, { x, y, scale });
      this.drawing.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
    }

    fit() {
      const { width, height } = this.size;
      const setting = (name) => Number(getComputedStyle(this).getPropertyValue(name));
      // A wide drawing can ask to stay clear of the buttons.
      const top = setting("--clear-top");
      const least = this.wantsAll ? 0 : setting("--opening-scale");
      const byWidth = Math.min((this.clientWidth - 2 * MARGIN) / width, 1);
      const cropped = byWidth < 0.75 * least;
      const wanted = height * (cropped ? least : Math.min(byWidth, READABLE)) + top + 2 * MARGIN;
      this.style.minHeight = `${Math.round(Math.min(wanted, innerHeight - 4 * MARGIN))}px`;
      const scale = cropped ? least : Math.min(byWidth, (this.clientHeight - top - 2 * MARGIN) / height);
      const [x, y] = [(this.clientWidth - width * scale) / 2, (this.clientHeight + top - height * scale) / 2];
      this.place(Math.max(x, MARGIN), Math.max(y, top), scale);
      this.toggleAttribute("data-fitted", true);
      this.toggleAttribute("data-cropped", cropped);
    }

    zoom(factor, x = this.clientWidth / 2, y = this.clientHeight / 2) {
      const by = Math.min(Math.max(this.scale * factor, 0.03), 4) / this.scale;
      this.place(x - (x - this.x) * by, y - (y - this.y) * by, this.scale * by);
    }

    onWheel(event) {
      // Zooming out would show nothing more, so the wheel scrolls the page.
      if (this.hasAttribute("data-fitted") && event.deltaY > 0 && !event.ctrlKey) return;
      event.preventDefault();
      const box = this.getBoundingClientRect();
      this.zoom(Math.exp(-event.deltaY / 500), event.clientX - box.left, event.clientY - box.top);
    }

    onPress(press) {
      const { x, y } = this;
      const released = new AbortController();
      const drag = ({ clientX, clientY }) => {
        this.dragged ||= Math.hypot(clientX - press.clientX, clientY - press.clientY) > 4;
        if (this.dragged) this.place(x + clientX - press.clientX, y + clientY - press.clientY, this.scale);
      };
      this.dragged = false;
      if (press.button !== 0) return;
      addEventListener("pointermove", drag, { signal: released.signal });
      for (const end of ["pointerup", "pointercancel"])
        addEventListener(end, () => released.abort(), { signal: released.signal });
    }

    onKey(event) {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.key in MOVES) this.place(this.x + MOVES[event.key][0], this.y + MOVES[event.key][1], this.scale);
      else if (["+", "=", "-"].includes(event.key)) this.zoom(event.key === "-" ? 0.8 : 1.25);
      else return;
      event.preventDefault();
    }

    onClick(event) {
      const factor = event.target.dataset.zoom;
      this.wantsAll ||= factor === "fit";
      if (factor) factor === "fit" ? this.fit() : this.zoom(Number(factor));
      // The end of a drag is no click on what lies under the pointer.
      if (this.dragged) {
        event.stopPropagation();
        event.preventDefault();
      }
      this.dragged = false;
    }

    onFocus({ target }) {
      if (!this.drawing.contains(target) || !target.matches(":focus-visible")) return;
      const [own, its] = [this, target].map((element) => element.getBoundingClientRect());
      if (its.top < own.top || its.bottom > own.bottom || its.left < own.left || its.right > own.right) {
        const [dx, dy] = [own.left + own.right - its.left - its.right, own.top + own.bottom - its.top - its.bottom];
        this.place(this.x + dx / 2, this.y + dy / 2, this.scale);
      }
    }
  },
);
