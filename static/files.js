// Files from an input, the clipboard or a drop, each with its path inside the folder that it came in.

export const namedFiles = (list) => [...list].map((file) => ({ file, name: file.webkitRelativePath || file.name }));

export async function droppedFiles(transfer) {
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  return entries.length ? (await Promise.all(entries.map(walk))).flat() : namedFiles(transfer.files);
}

async function walk(entry) {
  if (entry.isFile) return [{ file: await new Promise(entry.file.bind(entry)), name: entry.fullPath.slice(1) }];
  const reader = entry.createReader();
  const children = [];
  // A reader gives at most a hundred entries a call.
  for (let batch; (batch = await new Promise(reader.readEntries.bind(reader))).length; ) children.push(...batch);
  return (await Promise.all(children.map(walk))).flat();
}
