// Draws a flame tree, callers at the top, and lets the reader move about in it.
/* global make, fill, accountColour, codeOf, view, matchesSearch */
/* exported FlameView */

const ROW_PIXELS = 26;
const CHARACTER_PIXELS = 7;
const NARROWEST_PIXELS = 2;

// For a narrow box: without the file, or a C++ name's parameters, which would crowd out what tells it from others.
function briefName(frame) {
  const name = frame.brief || frame.name;
  return frame.python ? name : name.replace(/(?<=\w)[<(].*[>)]/, "…");
}

class FlameView {
  // `onPoint` is told of the node under the pointer or in focus, and of null when there is none.
  constructor(element, onPoint) {
    this.element = element;
    this.onPoint = onPoint;
    this.zoomedPath = "";
    this.nodes = new Map();
    const nodeAt = (event) => this.nodes.get(event.target.closest(".frame"));
    const withNode = (act) => (event) => nodeAt(event) && act(nodeAt(event), event);
    element.onclick = withNode((node) => this.zoom(node));
    element.onmouseover = withNode(onPoint);
    element.onmouseleave = () => onPoint(this.nodes.get(document.activeElement) || null);
    element.addEventListener("focusin", withNode(onPoint));
    element.onkeydown = withNode((node, event) => this.press(node, event));
  }

  show(root, formatAmount) {
    this.root = root;
    this.formatAmount = formatAmount;
    this.draw();
  }

  // The zoom outlives a change of epochs, as far as the new tree has the same frames.
  zoomed() {
    let node = this.root;
    for (
      let next = node;
      next;
      next = node.children.find(({ shape }) => `${this.zoomedPath}\n`.startsWith(`${shape.path}\n`))
    ) {
      node = next;
    }
    return node;
  }

  zoom(node) {
    this.zoomedPath = node.shape.path;
    this.draw();
    this.focus(node);
  }

  draw() {
    this.nodes.clear();
    const zoomed = this.zoomed();
    const pixels = this.element.clientWidth;
    let rows = 0;
    const place = (node, left, width) => {
      this.nodes.set(this.box(node, left, width, width * pixels), node);
      rows = Math.max(rows, node.shape.depth + 1);
    };
    const descend = (node, left) => {
      place(node, left, node.bytes / zoomed.bytes);
      let edge = left;
      for (const child of node.children) {
        if ((pixels * child.bytes) / zoomed.bytes < NARROWEST_PIXELS) break;
        descend(child, edge);
        edge += child.bytes / zoomed.bytes;
      }
    };
    const callers = [];
    for (let node = zoomed.parent; node; node = node.parent) callers.unshift(node);
    for (const node of callers) place(node, 0, 1);
    if (zoomed.bytes > 0) descend(zoomed, 0);
    for (const [box, node] of this.nodes) {
      box.classList.toggle("caller", node.shape.depth < zoomed.shape.depth);
      box.tabIndex = node === zoomed ? 0 : -1;
    }
    const stage = make("div", { style: `height: ${rows * ROW_PIXELS}px`, role: "none" }, [...this.nodes.keys()]);
    fill(this.element, rows > 0 ? stage : make("p", { class: "hint" }, "Nothing to show."));
  }

  box(node, left, width, pixels) {
    const { name, kind, frame, depth } = node.shape;
    const amount = this.formatAmount(node.bytes);
    const label = frame && pixels < CHARACTER_PIXELS * (name.length + 12) ? briefName(frame) : name;
    const spare = pixels - CHARACTER_PIXELS * label.length;
    const found = view.search && (matchesSearch(node) ? "found" : "passed");
    const box = make(
      "div",
      {
        class: `frame ${kind} ${found} ${node.shape.isSite ? "site" : ""}`,
        title: `${name}\n${amount}`,
        role: "treeitem",
        "aria-level": depth + 1,
        "aria-label": `${name}, ${amount}`,
        "data-bytes": node.bytes,
        style: `left: ${100 * left}%; width: ${100 * width}%; top: ${depth * ROW_PIXELS}px`,
      },
      pixels > 36 && make("span", {}, label),
      spare > 190 && codeOf(frame) && make("code", {}, codeOf(frame)),
      (spare > 90 || pixels > 260) && make("b", {}, amount),
    );
    if (kind === "account") box.style.setProperty("--account", accountColour(name));
    return box;
  }

  focus(node) {
    const target = [...this.nodes].find(([, each]) => each === node);
    if (!target) return;
    for (const box of this.nodes.keys()) box.tabIndex = box === target[0] ? 0 : -1;
    target[0].focus();
  }

  press(node, event) {
    const row = [...this.nodes.values()].filter(({ shape }) => shape.depth === node.shape.depth);
    const action = {
      ArrowUp: () => this.focus(node.parent),
      ArrowDown: () => this.focus([...this.nodes.values()].find(({ parent }) => parent === node)),
      ArrowLeft: () => this.focus(row[row.indexOf(node) - 1]),
      ArrowRight: () => this.focus(row[row.indexOf(node) + 1]),
      Enter: () => this.zoom(node),
      " ": () => this.zoom(node),
      Escape: () => this.zoom(this.root),
    }[event.key];
    if (!action || event.altKey) return;
    event.preventDefault();
    action();
  }
}
