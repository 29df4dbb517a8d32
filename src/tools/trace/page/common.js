'use strict';
// What the parts of the page share. Labels reach the page only as text nodes and through fillText.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId('data').textContent);
const runLength = Math.max(data.length, 1);

/** Rows of varints in base 64, as one array for each of the named columns. */
function unpack({count, rows}, ...names) {
  const bytes = atob(rows);
  const columns = names.map(() => new Float64Array(count));
  for (let row = 0, at = 0; row !== count; ++row) {
    for (const column of columns) {
      for (let scale = 1, byte = 128; byte >= 128; scale *= 128) {
        byte = bytes.charCodeAt(at++);
        column[row] += (byte & 127) * scale;
      }
    }
  }
  return Object.fromEntries(names.map((name, index) => [name, columns[index]]));
}

/** The first place in a sorted array whose value is above this one. */
function firstAbove(sorted, value, low = 0, high = sorted.length) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] > value) high = middle;
    else low = middle + 1;
  }
  return low;
}

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const threeDigits = (amount) => amount.toFixed(amount >= 99.95 ? 0 : amount >= 9.995 ? 1 : 2);
const whole = (count) => count.toLocaleString('en');
const counted = (count, thing) => `${whole(count)} ${thing}${count === 1 ? '' : 's'}`;
const percent = (share) => `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;

function timeUnit(nanoseconds) {
  return [[1e9, 's'], [1e6, 'ms'], [1e3, 'µs']].find(([size]) => nanoseconds >= 0.9995 * size) ?? [1, 'ns'];
}
function timeText(nanoseconds) {
  const [size, unit] = timeUnit(nanoseconds);
  return `${size === 1 ? Math.round(nanoseconds) : threeDigits(nanoseconds / size)} ${unit}`;
}
const secondsText = (seconds) => timeText(1e9 * seconds);
function sizeText(bytes) {
  const power = clamp(Math.floor(Math.log2(bytes) / 10), 0, 4);
  return power === 0 ? `${Math.round(bytes)} B` : `${threeDigits(bytes / 1024 ** power)} ${'KMGT'[power - 1]}iB`;
}

/** Round moments between two, about `spacing` apart, each with its text. */
function timeTicks(from, to, spacing) {
  const decade = 10 ** Math.max(0, Math.floor(Math.log10(spacing)));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= spacing);
  const [size, unit] = timeUnit(to);
  const decimals = Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9));
  const first = Math.ceil(from / step);
  return Array.from({length: clamp(Math.floor(to / step) - first + 1, 0, 100)}, (_, index) => {
    const at = (first + index) * step;
    return [at, `${(at / size).toFixed(decimals)} ${unit}`];
  });
}

const palette = ['#4c7fe0', '#f2994a', '#3fb587', '#9b7be0', '#e6c146', '#46b5d1', '#e57fae', '#8fae4a', '#b98760', '#7387a8'];
const otherColour = '#9aa5b5';
const failureColour = '#e0383e';
const copyColour = '#2aa3b8';
const evictionColour = '#b4558f';
/** In the order of the columns of an account's slices. */
const useColours = new Map([
  ['tasks', '#7cc79b'], ['critical path', '#e5645e'], ['submission', '#f0b64a'], ['transfers', copyColour],
  ['eviction', evictionColour], ['imbalance', '#7a74dd'], ['scheduling', otherColour],
]);
const kernelColours = new Map(
    [...new Set(data.kernels.map((kernel) => kernel.name))].slice(0, palette.length).map((name, at) => [name, palette[at]]));
const colourOf = (name) => kernelColours.get(name) ?? otherColour;
const themed = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}
function coloured(tag, className, background, more = {}) {
  const made = element(tag, className);
  Object.assign(made.style, {background}, more);
  return made;
}
function labelled(colour, text) {
  const name = element('bdi', 'name', text);
  name.title = text;
  return element('span', '', coloured('i', 'swatch', colour), name);
}

/** Gives a canvas this size on the page, and returns its cleared context. */
function prepare(canvas, width, height) {
  const scale = window.devicePixelRatio;
  Object.assign(canvas, {width: Math.round(width * scale), height: Math.round(height * scale)});
  Object.assign(canvas.style, {width: `${width}px`, height: `${height}px`});
  const pen = canvas.getContext('2d');
  pen.scale(scale, scale);
  pen.font = '11px system-ui, sans-serif';
  pen.textBaseline = 'middle';
  return pen;
}

/** Draws now, and again when the page's width or colours change. */
function keepDrawn(draw) {
  draw();
  window.addEventListener('resize', draw);
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', draw);
}

function pointIn(canvas, event) {
  const box = canvas.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top];
}

/** `describe(x, y)` returns the lines to show beside the pointer, or nothing. */
function offerTips(canvas, describe) {
  const tip = byId('tip');
  canvas.addEventListener('pointerleave', () => tip.hidden = true);
  canvas.addEventListener('pointermove', (event) => {
    const lines = event.buttons === 0 ? describe(...pointIn(canvas, event)) : null;
    tip.hidden = !lines;
    if (!lines) return;
    tip.replaceChildren(...lines.filter(Boolean).map((line) => element('div', '', line)));
    const place = (at, size, room) => `${Math.max(0, at + 14 + size > room ? at - 10 - size : at + 14)}px`;
    tip.style.left = '0';
    tip.style.left = place(event.clientX, tip.offsetWidth, document.documentElement.clientWidth);
    tip.style.top = place(event.clientY, tip.offsetHeight, window.innerHeight);
  });
}
