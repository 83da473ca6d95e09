// What is drawn over the stacked accounts: epochs, peaks, the forecast, the limit and the kill.
/* global formatBytes, themeColour, report */
/* exported drawMarks, forecastAt, epochAt, timeTicks, byteTicks */

// Where the peaks are expected to be. `side` is -1, 0 or 1: the low edge of the band, its middle or its high edge.
function forecastAt(host, seconds, side) {
  return host.peakNow + (host.rate + side * host.rateError) * (seconds - host.end);
}

const epochAt = (seconds) => report.epochs.find(({ begin, end }) => begin <= seconds && seconds <= end);

function ticksEvery(step, low, high, label) {
  const ticks = [];
  for (let n = Math.ceil(low / step); n * step <= high; n++) ticks.push({ v: n * step, label: label(n * step) });
  return ticks;
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

function timeTicks(low, high, pixels) {
  const least = Math.max((high - low) / Math.max(pixels / 70, 2), 0.001);
  const [unit, name] = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
    [1, "s"],
  ].find(([size]) => least > size / 2 || size === 1);
  return ticksEvery(roundStep(least / unit) * unit, low, high, (at) => `${Number((at / unit).toFixed(3))} ${name}`);
}

function byteTicks(low, high, pixels) {
  const least = Math.max((high - low) / Math.max(pixels / 36, 1.5), 1);
  const power = Math.max(Math.floor(Math.log2(high / 2) / 10), 0);
  const unit = 1024 ** power;
  const label = (at) =>
    at ? `${Number((at / unit).toFixed(2))} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}` : "0";
  return ticksEvery(roundStep(least / unit) * unit, low, high, label);
}

class ChartPen {
  constructor({ dygraph, drawingContext, plotArea }) {
    this.graph = dygraph;
    this.context = drawingContext;
    this.area = plotArea;
  }

  x(seconds) {
    return this.graph.toDomXCoord(seconds);
  }

  y(bytes) {
    return this.graph.toDomYCoord(bytes);
  }

  trace(points) {
    this.context.beginPath();
    for (const [x, y] of points) this.context.lineTo(x, y);
  }

  line(points, colour, width, dashes = []) {
    this.trace(points);
    Object.assign(this.context, { strokeStyle: themeColour(colour), lineWidth: width });
    this.context.setLineDash(dashes);
    this.context.stroke();
    this.context.setLineDash([]);
  }

  shape(points, colour) {
    this.trace(points);
    this.context.fillStyle = themeColour(colour);
    this.context.fill();
  }

  upright(seconds, colour, width) {
    const x = Math.round(this.x(seconds)) + 0.5;
    this.line(
      [
        [x, this.area.y],
        [x, this.area.y + this.area.h],
      ],
      colour,
      width,
    );
  }

  text(words, x, y, colour, textAlign) {
    const font = `11px ${getComputedStyle(document.body).fontFamily}`;
    Object.assign(this.context, { font, textAlign, lineWidth: 3, lineJoin: "round" });
    Object.assign(this.context, { strokeStyle: themeColour("card"), fillStyle: themeColour(colour) });
    this.context.strokeText(words, x, y);
    this.context.fillText(words, x, y);
  }
}

// Only as many boundaries, numbers and peaks as there is room for.
function drawEpochs(pen) {
  const [low, high] = pen.graph.xAxisRange();
  const visible = report.epochs.filter(({ begin, end }) => end >= low && begin <= high);
  if (visible.length === 0) return;
  const pitch = Math.max((pen.x(visible[visible.length - 1].end) - pen.x(visible[0].begin)) / visible.length, 0.01);
  const labelPixels = 8 + 7 * String(visible[visible.length - 1].number).length;
  const every = pitch >= labelPixels ? 1 : roundStep((2 * labelPixels) / pitch);
  const numbered = visible.filter(({ number }) => number % every === 0);
  let free = pen.area.x;
  for (const epoch of pitch >= 9 ? visible : numbered) pen.upright(epoch.begin, "boundary", 1);
  for (const epoch of numbered) {
    const x = Math.max(pen.x(epoch.begin), pen.area.x) + 3;
    if (x < free || x + labelPixels - 8 > pen.area.x + pen.area.w) continue;
    if (epoch === numbered[0] && x > free + 9 + 7 * report.unit.length)
      pen.text(report.unit, x - 7, pen.area.y + 11, "muted", "right");
    pen.text(String(epoch.number), x, pen.area.y + 11, "muted", "left");
    free = x + labelPixels - 5;
  }
  const tallest = visible.reduce((a, b) => (b.peak > a.peak ? b : a));
  for (const epoch of pitch >= 9 ? visible : [tallest]) {
    const [x, y] = [pen.x(epoch.peakAt), pen.y(epoch.peak) - 1];
    if (epoch.peak !== null)
      pen.shape(
        [
          [x, y],
          [x - 3.5, y - 6],
          [x + 3.5, y - 6],
        ],
        "ink",
      );
  }
}

function drawForecast(pen, host) {
  const far = pen.graph.xAxisRange()[1];
  if (!host.hasForecast || far <= host.end) return;
  const at = (seconds, side) => [pen.x(seconds), pen.y(forecastAt(host, seconds, side))];
  pen.shape([at(host.end, 0), at(far, 1), at(far, -1)], "band");
  pen.line([at(host.end, 0), at(far, 0)], "bad", 1.5, [5, 4]);
  const [x, y] = at((host.end + far) / 2, -1);
  pen.text("forecast", x, Math.min(y + 22, pen.area.y + pen.area.h - 6), "bad", "center");
}

function drawLimit(pen, host) {
  if (host.limit === null) return;
  const [left, right, y] = [pen.area.x, pen.area.x + pen.area.w, pen.y(host.limit)];
  const label = `limit ${formatBytes(host.limit)}`;
  if (y < pen.area.y) {
    pen.text(
      `${label} ↑`,
      report.kill ? left + 4 : right - 2,
      pen.area.y + 24,
      "muted",
      report.kill ? "left" : "right",
    );
  } else {
    pen.line(
      [
        [left, y],
        [right, y],
      ],
      "bad",
      1.5,
    );
    pen.text(label, left + 4, y + 14, "bad", "left");
  }
}

function drawMarks(plot, host) {
  const pen = new ChartPen(plot);
  drawEpochs(pen);
  drawForecast(pen, host);
  drawLimit(pen, host);
  if (report.kill && report.kill.host === host.name) {
    pen.upright(report.kill.seconds, "bad", 2);
    pen.text(`${report.kill.label} ✕`, pen.x(report.kill.seconds) - 4, pen.area.y + 24, "bad", "right");
  }
}
