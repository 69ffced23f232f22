"""The compact networks' losses. A target below 0 is unlabelled, and costs nothing."""

from typing import Any

from keras import ops

CONSISTENCY = 0.06


def mask_loss(truth: Any, logits: Any) -> Any:
    """Cross-entropy and Dice over the labelled pixels of the batch, summed over the masks."""
    known = ops.cast(truth >= 0, "float32")
    truth, found, pixels = truth * known, ops.sigmoid(logits) * known, (0, 1, 2)
    entropy = ops.sum(ops.binary_crossentropy(truth, logits, from_logits=True) * known, pixels)
    entropy /= ops.sum(known, pixels) + 1
    dice = (2 * ops.sum(truth * found, pixels) + 50) / (ops.sum(truth + found, pixels) + 50)
    # The second Dice is image by image, or a large opacity would drown the small ones of mild disease.
    each = (2 * ops.sum(truth * found, (1, 2)) + 20) / (ops.sum(truth + found, (1, 2)) + 20)
    return ops.sum(3 * entropy + 0.6 * (1 - dice) + 0.5 * ops.mean(1 - each, axis=0))


def class_loss(truth: Any, logits: Any) -> Any:
    entropy = ops.sparse_categorical_crossentropy(ops.maximum(truth, 0), logits, from_logits=True)
    return 0.5 * entropy * ops.cast(truth >= 0, "float32")


def member_loss(truth: Any, logits: Any) -> Any:
    """Cross-entropy, and a consistency loss: the rows come in pairs, two views of one image, which must agree."""
    # Slice labels are often really the patient's, so no label is taken as certain.
    smoothed = ops.broadcast_to(0.01 + 0.98 * ops.reshape(truth, (-1, 1)), ops.shape(logits))
    entropy = ops.mean(ops.binary_crossentropy(smoothed, logits, from_logits=True), axis=-1)
    apart = ops.mean(ops.sqrt(1 + ops.square(logits[::2] - logits[1::2])) - 1)
    return entropy * ops.cast(ops.reshape(truth, (-1,)) >= 0, "float32") + CONSISTENCY * apart


LOSSES = {"outlines": mask_loss, "kind": class_loss, "turns": class_loss, "members": member_loss}
