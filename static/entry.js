// A reading from the history.
import { Batch } from "./batch.js";

Batch.of(document).open(0);
