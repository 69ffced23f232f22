// A reading from the history.
import { Batch } from "./batch.js";

new Batch(document).open(0);
