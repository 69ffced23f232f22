// A reading from the history, which has only its key slices to show.
import { Result } from "./result.js";

new Result(document.querySelector(".result"), [], null).show(true);
