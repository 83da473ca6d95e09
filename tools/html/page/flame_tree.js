// The tree that a flame graph draws, for the chosen epochs and frames.
/* global report, lots, view, PEAK, changeOf, sum */
/* exported buildTrees, lotsUnder, matchedBytes, matchesSearch */

function isFrameShown(index, lot) {
  const frame = report.frames[index];
  // A stack with no line of the user's still keeps its site.
  if (index === lot.site) return true;
  return (frame.own || !view.hideLibrary) && (frame.python || !view.hideNative);
}

function childOf(parent, key, describe) {
  if (!parent.branches.has(key)) {
    const path = `${parent.path}\n${key}`;
    parent.branches.set(key, { parent, path, depth: parent.depth + 1, branches: new Map(), lots: [], ...describe() });
  }
  return parent.branches.get(key);
}

// Every stack, whatever its size. It changes only with the switches. Lots hang on the leaves, which are accounts.
function buildShape() {
  const root = { name: "whole job", kind: "root", path: "", depth: 0, branches: new Map(), lots: [] };
  for (const lot of lots) {
    let node = root;
    const addGroup = (name) => (node = childOf(node, `group ${name}`, () => ({ name, kind: "group" })));
    if (lot.isWorkers) addGroup("workers");
    for (const index of lot.frames.filter((each) => isFrameShown(each, lot))) {
      const frame = report.frames[index];
      const kind = frame.own ? "own" : frame.python ? "python" : "native";
      node = childOf(node, index, () => ({ name: frame.name, kind, frame }));
      if (index === lot.site) node.isSite = true;
    }
    if (lot.note && (!view.hideLibrary || lot.frames.length === 0)) addGroup(lot.note);
    childOf(node, lot.account, () => ({ name: lot.account, kind: "account" })).lots.push(lot);
  }
  return root;
}

// The part of the shape whose leaves `measure` above zero, the widest first.
function weigh(shape, measure, parent) {
  const node = { shape, parent };
  node.children = [...shape.branches.values()]
    .map((branch) => weigh(branch, measure, node))
    .filter(({ bytes }) => bytes > 0)
    .sort((a, b) => b.bytes - a.bytes);
  node.bytes = Math.max(sum(shape.lots.map(measure)), 0) + sum(node.children.map(({ bytes }) => bytes));
  return node;
}

const knownShapes = new Map();

// Gains and losses are netted within each stack as it is shown, and then drawn apart, since a width has no sign.
function buildTrees() {
  const key = `${view.hideLibrary} ${view.hideNative}`;
  if (!knownShapes.has(key)) knownShapes.set(key, buildShape());
  const shape = knownShapes.get(key);
  return {
    grew: weigh(shape, changeOf),
    shrank: weigh(shape, (lot) => -changeOf(lot)),
    peak: weigh(shape, (lot) => lot.held[PEAK]),
  };
}

const lotsUnder = (shape) => shape.lots.concat([...shape.branches.values()].flatMap(lotsUnder));

const matchesSearch = (node) =>
  node.shape.depth > 0 && node.shape.name.toLowerCase().includes(view.search.toLowerCase());

const matchedBytes = (node) => (matchesSearch(node) ? node.bytes : sum(node.children.map(matchedBytes)));
