// The report's text. It follows the findings until the clinician edits it, and after that is never overwritten unasked.

export const hasUnsavedReport = (root) => Boolean(root.querySelector("[data-unsaved]"));
addEventListener("beforeunload", (event) => hasUnsavedReport(document) && event.preventDefault());

export class Report {
  constructor(root) {
    Object.assign(this, { root, field: root.querySelector("textarea"), stale: root.querySelector(".stale") });
    this.basis = this.field.value;
    this.field.readOnly = false;
    this.field.addEventListener("input", () => {
      root.toggleAttribute("data-unsaved", true);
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
      this.root.removeAttribute("data-unsaved");
    }
    this.stale.hidden = this.basis === this.made;
    this.root.querySelector(".rewrite").hidden = this.text === this.made;
    this.root.querySelector(".printed").textContent = this.text;
  }

  givenOut() {
    this.root.removeAttribute("data-unsaved");
  }
}
