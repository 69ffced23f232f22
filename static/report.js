// The report's text. It follows the findings until the clinician edits it, and after that is never overwritten unasked.

const edited = new Set();
addEventListener("beforeunload", (event) => edited.size && event.preventDefault());

export class Report {
  constructor(root) {
    Object.assign(this, { root, field: root.querySelector("textarea"), stale: root.querySelector(".stale") });
    this.basis = this.field.value;
    this.field.readOnly = false;
    this.field.addEventListener("input", () => {
      edited.add(this);
      this.follow();
    });
    root.querySelector(".rewrite").addEventListener("click", () => {
      this.field.value = this.basis = this.made;
      this.follow();
    });
  }

  get text() {
    return this.field.value;
  }

  /** What the server wrote for the findings and the operating point on the screen. */
  get made() {
    return this.root.querySelector(".made [data-point]:not([hidden])").textContent;
  }

  follow() {
    if (this.text === this.basis) {
      this.field.value = this.basis = this.made;
      edited.delete(this);
    }
    this.stale.hidden = this.basis === this.made;
    this.root.querySelector(".rewrite").hidden = this.text === this.made;
    this.root.querySelector(".printed").textContent = this.text;
    if (!this.stale.hidden) this.root.open = true;
  }

  givenOut() {
    edited.delete(this);
  }
}
