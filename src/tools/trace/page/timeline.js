
// The timeline. Drawing costs a few binary searches for each pixel in view, however many tasks there are.
(() => {
  const gutter = 150;
  const axisHeight = 20;
  const stripHeight = 38;
  const mostArrows = 1500;
  const [onPath, failed, unfinished] = [1, 2, 4];

  const sites = unpack(data.sites, 'name', 'file', 'line');
  const siteColours = Array.from(sites.name, (name) => colourOf(data.texts[name]));
  const strips = data.workers.map((account) => ({account, shares: unpack(account.slices, ...useColours.keys())}));
  const headHeight = axisHeight + strips.length * stripHeight;

  /** Intervals in order, with the sum of the lengths before each. */
  function withSums(begin, end) {
    const before = new Float64Array(begin.length + 1);
    for (let at = 0; at !== begin.length; ++at) before[at + 1] = before[at] + end[at] - begin[at];
    return {begin, end, before};
  }

  // A task's `what` is its site and its `amount` the time in the queue; a copy's are its name and its bytes.
  function readTrack(track) {
    const {begin, end, ...rest} = unpack(track, 'begin', 'end', 'what', 'amount', 'marks');
    const critical = [];
    for (let at = 0, last = 0; at !== track.count; ++at) {
      begin[at] += last;
      last = end[at] += begin[at];
      if (track.holds === 'tasks' && rest.marks[at] & onPath) critical.push(at);
    }
    const pick = (column) => Float64Array.from(critical, (at) => column[at]);
    return {...track, ...rest, ...withSums(begin, end), path: withSums(pick(begin), pick(end))};
  }

  const tracks = data.tracks.map(readTrack);
  const rowHeight = tracks.length <= 24 ? 19 : 14;
  const rows = [];
  const rankRows = [];
  for (const track of tracks) {
    rankRows[track.rank] ??= rows.push({rank: track.rank}) - 1;
    rows.push(track);
  }
  const rowTops = rows.map((_, index) => index * rowHeight);
  const flights = unpack(data.flights, 'begin', 'length', 'from', 'to', 'name', 'bytes', 'arrived');
  const latestEnd = new Float64Array(data.flights.count);
  for (let at = 0; at !== latestEnd.length; ++at) {
    flights.begin[at] += flights.begin[at - 1] ?? 0;
    latestEnd[at] = Math.max(latestEnd[at - 1] ?? 0, flights.begin[at] + flights.length[at]);
  }

  const canvas = byId('timeline');
  const scroller = byId('scroller');
  byId('rows').style.height = `${headHeight + rows.length * rowHeight}px`;
  const view = {from: 0, to: runLength, selection: null, arrows: []};
  const plotWidth = () => Math.max(scroller.clientWidth - gutter, 50);
  const timeAt = (x) => view.from + (x - gutter) * (view.to - view.from) / plotWidth();
  const topOf = (row) => headHeight + rowTops[row] - scroller.scrollTop;

  /** Calls `paint(index, x, width, density)` for each item in view, or once for all that share a pixel. */
  function forEachVisible({begin, end, before}, perPixel, paint) {
    for (let at = firstAbove(end, view.from - 1); at < begin.length && begin[at] <= view.to;) {
      const x = Math.max(begin[at] - view.from, 0) / perPixel;
      if (end[at] - begin[at] >= perPixel) {
        paint(at, gutter + x, (Math.min(end[at], view.to) - view.from) / perPixel - x, 1);
        ++at;
        continue;
      }
      let next = firstAbove(begin, view.from + (Math.floor(x) + 1) * perPixel, at + 1);
      if (end[next - 1] - begin[next - 1] >= perPixel) --next;
      const typical = firstAbove(before, (before[at] + before[next]) / 2, at + 1, next) - 1;
      paint(typical, gutter + Math.floor(x), 1, clamp((before[next] - before[at]) / perPixel, 0.3, 1));
      at = next;
    }
  }

  function nameAt(track, at) {
    if (track.holds === 'waits') return track.marks[at] ? 'wait for all ranks' : 'wait';
    return data.texts[track.holds === 'tasks' ? sites.name[track.what[at]] : track.what[at]];
  }

  function colourAt(track, at, theme) {
    if (track.holds === 'waits') return theme.line;
    if (track.holds === 'copies') return track.marks[at] ? evictionColour : copyColour;
    return track.marks[at] & failed ? failureColour : siteColours[track.what[at]];
  }

  function drawTrack(pen, track, top, perPixel, theme) {
    pen.fillStyle = theme.track;
    pen.fillRect(gutter, top + 1, (view.to - view.from) / perPixel, rowHeight - 2);
    pen.fillStyle = theme.quiet;
    pen.fillText(track.name, 12, top + rowHeight / 2 + 1, gutter - 18);
    const onlyPath = byId('only-critical').checked;
    forEachVisible(track, perPixel, (at, x, width, density) => {
      const faded = onlyPath && !(track.holds === 'tasks' && track.marks[at] & onPath);
      pen.globalAlpha = density * (faded ? 0.15 : 1);
      pen.fillStyle = colourAt(track, at, theme);
      pen.fillRect(x, top + 1, width > 3 ? width - 0.7 : width, rowHeight - 2);
      if (width < 28) return;
      const name = nameAt(track, at);
      if (pen.measureText(name).width > width - 7) return;
      pen.fillStyle = track.holds === 'waits' ? theme.quiet : '#0d1420';
      pen.fillText(name, x + 4, top + rowHeight / 2);
    });
    pen.globalAlpha = 1;
    pen.fillStyle = theme.ink;
    forEachVisible(track.path, perPixel, (at, x, width) => pen.fillRect(x, top + rowHeight - 4, width, 3));
  }

  /** Returns whether there are too many to draw. */
  function drawArrows(pen, perPixel, theme) {
    view.arrows = [];
    if (!byId('show-messages').checked) return false;
    const xOf = (time) => gutter + (time - view.from) / perPixel;
    const yOf = (rank) => topOf(rankRows[rank]) + rowHeight / 2;
    const last = firstAbove(flights.begin, view.to);
    for (let at = firstAbove(latestEnd, view.from - 1); at < last && view.arrows.length <= mostArrows; ++at) {
      const end = flights.begin[at] + flights.length[at];
      if (end < view.from || !flights.arrived[at]) continue;
      view.arrows.push({at, x0: xOf(flights.begin[at]), y0: yOf(flights.from[at]), x1: xOf(end), y1: yOf(flights.to[at])});
    }
    if (view.arrows.length > mostArrows) {
      view.arrows = [];
      return true;
    }
    pen.strokeStyle = pen.fillStyle = theme.ink;
    const strength = clamp(12 / view.arrows.length, 0.07, 0.6);
    for (const {x0, y0, x1, y1} of view.arrows) {
      const angle = Math.atan2(y1 - y0, x1 - x0);
      pen.globalAlpha = strength;
      pen.beginPath();
      pen.moveTo(x0, y0);
      pen.lineTo(x1, y1);
      pen.stroke();
      pen.globalAlpha = Math.max(strength, 0.45);
      pen.beginPath();
      pen.moveTo(x1, y1);
      for (const side of [-0.4, 0.4]) pen.lineTo(x1 - 6 * Math.cos(angle + side), y1 - 6 * Math.sin(angle + side));
      pen.fill();
    }
    pen.globalAlpha = 1;
    return false;
  }

  const sliceAt = ({account}, time) => clamp(Math.floor(time / runLength * account.slices.count), 0, account.slices.count - 1);

  function drawHead(pen, width, perPixel, theme) {
    pen.fillStyle = theme.card;
    pen.fillRect(0, 0, gutter + width, headHeight);
    pen.fillStyle = theme.quiet;
    for (const [at, text] of timeTicks(view.from, view.to, 100 * perPixel)) {
      const x = Math.round(gutter + (at - view.from) / perPixel);
      pen.fillRect(x, 4, 1, axisHeight - 6);
      if (x + 4 + pen.measureText(text).width < gutter + width) pen.fillText(text, x + 4, 10);
    }
    strips.forEach((strip, index) => {
      const bottom = axisHeight + (index + 1) * stripHeight - 4;
      pen.fillStyle = theme.quiet;
      pen.fillText(`All ${strip.account.kind}`, 0, bottom - stripHeight / 2 + 3);
      for (let x = 0; x < width; ++x) {
        const slice = sliceAt(strip, view.from + (x + 0.5) * perPixel);
        let y = bottom;
        for (const [use, colour] of useColours) {
          const height = strip.shares[use][slice] / 1000 * (stripHeight - 4);
          pen.fillStyle = colour;
          if (height !== 0) pen.fillRect(gutter + x, y -= height, 1, height);
        }
      }
    });
  }

  function draw() {
    const theme = Object.fromEntries(['card', 'ink', 'quiet', 'line', 'track', 'accent'].map((name) => [name, themed(name)]));
    const [width, height] = [plotWidth(), scroller.clientHeight];
    const pen = prepare(canvas, gutter + width, height);
    const perPixel = (view.to - view.from) / width;
    for (let row = Math.floor(scroller.scrollTop / rowHeight); row < rows.length && topOf(row) < height; ++row) {
      if (rows[row].holds) {
        drawTrack(pen, rows[row], topOf(row), perPixel, theme);
        continue;
      }
      pen.save();
      pen.font = `bold ${pen.font}`;
      pen.fillStyle = theme.ink;
      pen.fillText(data.ranks[rows[row].rank].name, 0, topOf(row) + rowHeight / 2 + 1, gutter - 6);
      pen.restore();
    }
    pen.save();
    pen.beginPath();
    pen.rect(gutter, headHeight, width, height);
    pen.clip();
    const crowded = drawArrows(pen, perPixel, theme);
    pen.restore();
    drawHead(pen, width, perPixel, theme);
    if (view.selection) {
      pen.globalAlpha = 0.2;
      pen.fillStyle = theme.accent;
      pen.fillRect(view.selection[0], 0, view.selection[1] - view.selection[0], height);
    }
    const inView = (track) => track.holds === 'tasks' ? firstAbove(track.begin, view.to) - firstAbove(track.end, view.from - 1) : 0;
    byId('in-view').textContent = `${counted(tracks.reduce((sum, track) => sum + inView(track), 0), 'task')} in ` +
        timeText(view.to - view.from) + (crowded ? '; zoom in to see messages' : '');
  }

  function show(from, length) {
    length = clamp(length, Math.min(50, runLength), runLength);
    view.from = clamp(from, 0, runLength - length);
    view.to = view.from + length;
    draw();
  }
  function zoom(factor, around = (view.from + view.to) / 2) {
    factor = Math.max(factor, 50 / (view.to - view.from));
    show(around - (around - view.from) * factor, (view.to - view.from) * factor);
  }
  const pan = (share) => show(view.from + share * (view.to - view.from), view.to - view.from);

  function describeItem(track, at) {
    const marks = track.marks[at];
    const lines = [nameAt(track, at) || '(no name)', `${timeText(track.end[at] - track.begin[at])}, from ${timeText(track.begin[at])}`,
                   `${data.ranks[track.rank].name}, ${track.name}`];
    if (track.holds === 'waits') return lines;
    if (track.holds === 'copies') return [...lines, sizeText(track.amount[at]), marks && 'Because of eviction'];
    const site = track.what[at];
    return [...lines, `Ready ${timeText(track.amount[at])} before it started`,
            sites.line[site] && `${data.texts[sites.file[site]]}:${sites.line[site]}`,
            marks & onPath && 'On the critical path', marks & failed && 'Failed', marks & unfinished && 'Still running'];
  }

  function describeArrow(x, y) {
    const near = view.arrows.find((arrow) => Math.min(Math.hypot(arrow.x0 - x, arrow.y0 - y), Math.hypot(arrow.x1 - x, arrow.y1 - y)) < 7);
    if (!near) return null;
    const {at} = near;
    return [data.texts[flights.name[at]], `From ${data.ranks[flights.from[at]].name} to ${data.ranks[flights.to[at]].name}`,
            `${sizeText(flights.bytes[at])} in ${timeText(flights.length[at])}`];
  }

  offerTips(canvas, (x, y) => {
    if (x < gutter || y < axisHeight) return null;
    const time = timeAt(x);
    if (y < headHeight) {
      const strip = strips[Math.floor((y - axisHeight) / stripHeight)];
      const shares = [...useColours.keys()].map((use) => [use, strip.shares[use][sliceAt(strip, time)] / 1000]);
      return [`The ${strip.account.kind} near ${timeText(time)}`, ...shares.map(([use, share]) => share && `${percent(share)} ${use}`)];
    }
    const track = rows[Math.floor((y - headHeight + scroller.scrollTop) / rowHeight)];
    if (!track?.holds) return describeArrow(x, y);
    const slack = timeAt(x + 2) - time;
    const next = firstAbove(track.end, time);
    const at = [next, next - 1].find((each) => track.begin[each] - slack <= time && time <= track.end[each] + slack);
    return at === undefined ? null : describeItem(track, at);
  });

  canvas.addEventListener('wheel', (event) => {
    const [x] = pointIn(canvas, event);
    // Beside the tracks, and where zooming out would do nothing, the wheel scrolls as usual.
    if (x < gutter || (event.deltaY > 0 && view.to - view.from >= runLength)) return;
    event.preventDefault();
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(pixels * event.deltaX / plotWidth());
    else zoom(Math.exp(pixels * event.deltaY / 400), timeAt(x));
  }, {passive: false});

  let drag = null;
  canvas.addEventListener('pointerdown', (event) => {
    if (event.button === 0) drag = {x: pointIn(canvas, event)[0], y: event.clientY + scroller.scrollTop, from: view.from, selects: event.shiftKey};
  });
  window.addEventListener('pointermove', (event) => {
    if (!drag) return;
    const [x] = pointIn(canvas, event);
    if (drag.selects) view.selection = [Math.min(drag.x, x), Math.max(drag.x, x)];
    else scroller.scrollTop = drag.y - event.clientY;
    show(drag.selects ? view.from : drag.from + timeAt(drag.x) - timeAt(x), view.to - view.from);
  });
  for (const ending of ['pointerup', 'pointercancel']) {
    window.addEventListener(ending, () => {
      const [from, to] = view.selection?.map(timeAt) ?? [];
      drag = view.selection = null;
      if (from !== undefined) show(from, to - from);
    });
  }
  canvas.addEventListener('dblclick', (event) => zoom(0.25, timeAt(pointIn(canvas, event)[0])));

  const actions = new Map([
    ['+', () => zoom(0.5)], ['=', () => zoom(0.5)], ['-', () => zoom(2)], ['0', () => show(0, runLength)],
    ['ArrowLeft', () => pan(-0.2)], ['ArrowRight', () => pan(0.2)],
  ]);
  canvas.addEventListener('keydown', (event) => {
    if (!actions.has(event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions.get(event.key)();
  });
  for (const [id, key] of [['zoom-in', '+'], ['zoom-out', '-'], ['zoom-all', '0']]) byId(id).addEventListener('click', actions.get(key));
  for (const id of ['only-critical', 'show-messages']) byId(id).addEventListener('change', draw);
  scroller.addEventListener('scroll', draw);

  const legend = [...kernelColours].map(([name, colour]) => labelled(colour, name));
  if (data.kernels.some((kernel) => !kernelColours.has(kernel.name))) legend.push(labelled(otherColour, 'other tasks'));
  if (data.failed_tasks) legend.push(labelled(failureColour, 'failed'));
  if (data.copies) legend.push(labelled(copyColour, 'copies'));
  if (data.memories.some((memory) => memory.evictions)) legend.push(labelled(evictionColour, 'copies for eviction'));
  legend.push(element('span', '', coloured('i', 'swatch', 'var(--ink)', {height: '3px', borderRadius: '0'}), 'critical path'));
  byId('legend').append(...legend);
  byId('show-messages').parentElement.hidden = data.messages === 0;
  keepDrawn(draw);
})();
