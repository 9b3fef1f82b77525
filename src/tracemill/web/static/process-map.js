// <process-map> shows the [data-about] section of the step or path that is picked in its drawing.

customElements.define(
  "process-map",
  class extends HTMLElement {
    connectedCallback() {
      for (const part of this.querySelectorAll(".activity, .edge")) {
        Object.assign(part, { tabIndex: 0, role: "button", ariaLabel: part.querySelector("title").textContent });
      }
      // A thin line is hard to hit.
      for (const path of this.querySelectorAll(".edge path")) {
        const wide = path.cloneNode();
        wide.setAttribute("class", "reach");
        path.before(wide);
      }
      // Under a filter a slider may end below what was asked for. Unless it is moved, the wish outlasts the filter.
      this.querySelector("form").addEventListener("formdata", ({ formData }) => {
        for (const { name, value, defaultValue, max } of this.querySelectorAll("[type=range]")) {
          if (value === max && Number(defaultValue) > Number(max)) formData.set(name, defaultValue);
        }
      });
      const drawing = this.querySelector("pan-zoom > svg");
      drawing.addEventListener("click", ({ target }) => this.pick(target));
      drawing.addEventListener("keydown", (event) => {
        if (!["Enter", " "].includes(event.key)) return;
        event.preventDefault();
        this.pick(event.target).querySelector("a")?.focus();
      });
      this.addEventListener("keydown", ({ key }) => key === "Escape" && this.querySelector(".picked")?.focus());
    }

    pick(target) {
      const part = target.closest(".activity, .edge");
      this.querySelector(".picked")?.classList.remove("picked");
      part?.classList.add("picked");
      for (const section of this.querySelectorAll("[data-about]")) section.hidden = section.dataset.about !== (part?.id ?? "");
      return this.querySelector("[data-about]:not([hidden])");
    }
  },
);
