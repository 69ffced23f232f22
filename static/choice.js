// What Read would send. It is always what the form shows: the file inputs, or the line about what was dropped.
import { namedFiles } from "./files.js";
import { body } from "./posting.js";

export class Choice {
  constructor(form) {
    this.form = form;
    this.inputs = [...form.querySelectorAll("[type=file]")];
    this.oneStudy = form.elements.one_study;
    this.note = form.querySelector("#held");
    this.hold({});
    for (const input of this.inputs) input.addEventListener("change", () => this.replace({}, input));
    this.oneStudy.addEventListener("change", () => (this.tickIsSpent = false));
  }

  hold({ files = [], study = "" }) {
    Object.assign(this, { dropped: files, study });
    const others = files.length > 1 ? ` and ${files.length - 1} more` : "";
    const chosen = study ? "a study in the PACS" : files.length ? files[0].name + others : "";
    Object.assign(this.note, { textContent: `Chosen: ${chosen}.`, hidden: !chosen });
  }

  /** With dropped files, a study in the PACS, or the input that has just been used. */
  replace(held, used) {
    this.hold(held);
    for (const input of this.inputs) if (input !== used) input.value = "";
    // The tick was about the last upload's pictures.
    if (this.tickIsSpent) this.oneStudy.checked = false;
    this.tickIsSpent = false;
  }

  get files() {
    return [...this.dropped, ...this.inputs.flatMap((input) => namedFiles(input.files))];
  }

  get objection() {
    const { files } = this;
    const past = (limit, unit) => `This is past the limit of ${Number(limit).toLocaleString("en")} ${unit}. Send one series at a time.`;
    const { maxFiles, maxBytes } = this.form.dataset;
    if (!files.length && !this.study) return "Choose the scan's files or its folder first.";
    if (files.length > maxFiles) return past(maxFiles, "files");
    return files.reduce((sum, { file }) => sum + file.size, 0) > maxBytes ? past(maxBytes, "bytes an upload") : "";
  }

  take() {
    this.tickIsSpent = true;
    const fields = body(new FormData(this.form), { pacs_study: this.study });
    fields.delete("files");
    for (const { file, name } of this.files) fields.append("files", file, name);
    return fields;
  }
}
