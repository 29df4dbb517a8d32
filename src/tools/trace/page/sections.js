
// Everything but the timeline.
(() => {
  const note = (text) => element('p', 'quiet', text);
  const widthIn = (section) => section.querySelector('h2').clientWidth;

  /** Each column is a heading, a class, and a function from a row to its cell. */
  function fillTable(table, rows, columns) {
    table.append(element('tr', '', ...columns.map(([heading, className]) => element('th', className, heading))));
    for (const row of rows) table.append(element('tr', '', ...columns.map(([, className, cell]) => element('td', className, cell(row)))));
    return table;
  }

  function noteRest(table, leftOut) {
    if (leftOut > 0) table.after(note(`and ${whole(leftOut)} more`));
  }

  function stack(parts) {
    return element('div', 'stack', ...parts.filter(([share]) => share > 0.001).map(([share, colour, name]) => {
      return Object.assign(coloured('div', '', colour, {flex: `${share} 1 0`}), {title: `${name}: ${percent(share)}`});
    }));
  }
  const bar = (share, colour) => coloured('div', 'bar', colour, {width: `${100 * (share || 0)}%`});

  function showHeader() {
    document.title = `${data.program}: Sidus report`;
    byId('program').textContent = data.program;
    const hosts = new Set(data.ranks.map((rank) => rank.host));
    byId('subtitle').textContent = `${data.started} · ${counted(data.ranks.length, 'rank')} on ${counted(hosts.size, 'host')}`;
    const figures = [
      ['Run', secondsText(data.seconds)], ['Tasks', whole(data.tasks)],
      data.failed_tasks && ['Failed or skipped', whole(data.failed_tasks)],
      data.unfinished_tasks && ['Unfinished', whole(data.unfinished_tasks)],
      ...data.workers.map((account) => [`Busy ${account.kind}`, percent(account.busy)]),
      ['Critical path', secondsText(data.critical_path.seconds)],
      data.messages && ['Between ranks', sizeText(data.message_bytes)],
      data.copies && ['Copied', sizeText(data.copy_bytes)],
    ];
    for (const [name, value] of figures.filter(Boolean)) byId('figures').append(element('div', '', element('dt', '', name), element('dd', '', value)));
    byId('caveats').append(...data.caveats.map((caveat) => element('li', '', caveat)));
  }

  function showLosses() {
    const section = byId('losses');
    byId('verdict').textContent = data.verdict;
    for (const account of data.workers) {
      const uses = [{cause: 'tasks', share: account.busy}, ...account.lost];
      if (data.workers.length > 1) section.append(element('h3', '', `The ${account.kind} (${account.count})`));
      section.append(
          stack(uses.map(({cause, share}) => [share, useColours.get(cause), cause])),
          element('div', 'legend', ...uses.map(({cause, share}) => labelled(useColours.get(cause), `${cause} ${percent(share)}`))));
      const worst = account.lost.filter((loss) => loss.remedy).slice(0, 3);
      if (worst.length === 0) continue;
      section.append(fillTable(element('table'), worst, [
        ['Cause', '', (loss) => labelled(useColours.get(loss.cause), loss.cause)],
        ['Lost', 'number', (loss) => percent(loss.share)],
        ['The workers were', 'prose', (loss) => loss.meaning],
        ['Likeliest remedy', 'prose', (loss) => loss.remedy],
        ['Could save', 'number', (loss) => secondsText(loss.gain_seconds)],
      ]));
    }
  }

  function showKernels() {
    const table = fillTable(byId('kernels'), data.kernels, [
      ['Kernel', '', (kernel) => labelled(colourOf(kernel.name), kernel.name)],
      ['On', '', (kernel) => kernel.processor],
      ['Tasks', 'number', (kernel) => whole(kernel.tasks)],
      ['Time', 'number', (kernel) => secondsText(kernel.seconds)],
      ['', 'grow', (kernel) => bar(kernel.seconds / data.kernels[0].seconds, colourOf(kernel.name))],
      ['Median', 'number', (kernel) => secondsText(kernel.median_seconds)],
      ['Longest', 'number', (kernel) => secondsText(kernel.longest_seconds)],
      ['Source', 'quiet', (kernel) => kernel.source],
    ]);
    noteRest(table, data.kernel_count - data.kernels.length);
  }

  function showCriticalPath() {
    const {tasks, seconds} = data.critical_path;
    const section = byId('critical');
    if (tasks === 0) return section.append(note('No task ran.'));
    const parts = data.kernels.filter((kernel) => kernel.critical_tasks).sort((a, b) => b.critical_seconds - a.critical_seconds);
    const rest = 1 - parts.reduce((sum, kernel) => sum + kernel.critical_seconds, 0) / seconds;
    section.append(
        element('p', '', `The longest chain has ${counted(tasks, 'task')} and takes ${secondsText(seconds)}, ` +
            `${percent(seconds / data.seconds)} of the run. The graph has work for ${threeDigits(data.work_seconds / seconds)} workers on average.`),
        stack([...parts.map((kernel) => [kernel.critical_seconds / seconds, colourOf(kernel.name), kernel.name]), [rest, otherColour, 'others']]),
        element('div', 'tall', fillTable(element('table'), parts.slice(0, 6), [
          ['Kernel', '', (kernel) => labelled(colourOf(kernel.name), kernel.name)],
          ['Tasks', 'number', (kernel) => whole(kernel.critical_tasks)],
          ['Time', 'number', (kernel) => secondsText(kernel.critical_seconds)],
        ])));
  }

  function showTraffic() {
    const section = byId('traffic');
    if (data.ranks.length === 1 && data.traffic.length === 0) {
      section.hidden = true;
      byId('memory').className = 'wide';
    }
    if (data.traffic.length === 0) return section.append(note('No message was sent.'));
    const canvas = element('canvas');
    section.append(note(`${counted(data.messages, 'message')}. Rows send, and columns receive.`), canvas);
    const count = data.ranks.length;
    const pairs = new Map(data.traffic.map((pair) => [pair.from * count + pair.to, pair]));
    const [left, top] = [30, 24];
    const cellSize = () => [Math.min((widthIn(section) - left) / count, 90), Math.min((count > 8 ? 320 : 200) / count, 60)];
    keepDrawn(() => {
      const [width, height] = cellSize();
      const pen = prepare(canvas, left + count * width, top + count * height);
      const gap = height > 8 ? 2 : 0;
      pen.fillStyle = themed('track');
      pen.fillRect(left, top, count * width - gap, count * height - gap);
      pen.textAlign = 'center';
      pen.fillStyle = themed('quiet');
      for (let at = 0; at < count; at += Math.ceil(26 / height)) {
        pen.fillText(data.ranks[at].rank, left + (at + 0.5) * width, top / 2 + 2);
        pen.fillText(data.ranks[at].rank, left / 2 - 2, top + (at + 0.5) * height);
      }
      const [accent, card, ink] = ['accent', 'card', 'ink'].map(themed);
      for (const {from, to, bytes} of data.traffic) {
        const weight = bytes / data.traffic[0].bytes || 0;
        pen.globalAlpha = 0.12 + 0.88 * weight;
        pen.fillStyle = accent;
        pen.fillRect(left + to * width, top + from * height, Math.max(width - gap, 1), Math.max(height - gap, 1));
        pen.globalAlpha = 1;
        pen.fillStyle = weight > 0.6 ? card : ink;
        if (width >= 56) pen.fillText(sizeText(bytes), left + (to + 0.5) * width, top + (from + 0.5) * height);
      }
    });
    offerTips(canvas, (x, y) => {
      const [width, height] = cellSize();
      const pair = x >= left && y >= top && pairs.get(Math.floor((y - top) / height) * count + Math.floor((x - left) / width));
      return pair && [`From ${data.ranks[pair.from].name} to ${data.ranks[pair.to].name}`, `${sizeText(pair.bytes)} in ${counted(pair.messages, 'message')}`];
    });
  }

  function showCulprits() {
    const [handles, receivers] = [byId('handles'), byId('receivers')];
    handles.closest('section').hidden = data.handle_count === 0;
    receivers.closest('section').hidden = data.receiver_count === 0;
    if (data.receiver_count === 0) handles.closest('section').className = 'wide';
    const moved = (handle) => handle.message_bytes + handle.copy_bytes;
    fillTable(handles, data.traffic_by_handle, [
      ['Handle', '', (handle) => element('span', 'name', handle.name || '(unnamed)')],
      ['Messages', 'number', (handle) => whole(handle.messages)],
      ['Sent', 'number', (handle) => sizeText(handle.message_bytes)],
      ['Copies', 'number', (handle) => whole(handle.copies)],
      ['Copied', 'number', (handle) => sizeText(handle.copy_bytes)],
      ['', 'grow', (handle) => bar(moved(handle) / moved(data.traffic_by_handle[0]), 'var(--accent)')],
    ]);
    fillTable(receivers, data.traffic_by_task, [
      ['Task', '', (task) => labelled(colourOf(task.name), task.name)],
      ['Messages', 'number', (task) => whole(task.messages)],
      ['Size', 'number', (task) => sizeText(task.bytes)],
    ]);
    noteRest(handles, data.handle_count - data.traffic_by_handle.length);
    noteRest(receivers, data.receiver_count - data.traffic_by_task.length);
  }

  function showMemory() {
    const section = byId('memory');
    const memories = data.memories.filter((memory) => memory.peak).sort((a, b) => b.peak - a.peak);
    if (memories.length === 0) return section.append(note('Sidus allocated nothing. Memory that handles borrow does not count.'));
    const nameOf = (memory) => `${data.ranks[memory.rank].name}, ${memory.name}`;
    const named = memories.slice(0, palette.length);
    const canvas = element('canvas');
    section.append(canvas, element('div', 'legend', ...named.map((memory, at) => {
      const evictions = memory.evictions ? `, ${counted(memory.evictions, 'eviction')}` : '';
      return labelled(palette[at], `${nameOf(memory)}: ${sizeText(memory.peak)}${evictions}`);
    })));
    if (memories.length > named.length) section.append(note(`and ${memories.length - named.length} with lower peaks, in grey`));
    const [left, height, bottom] = [64, 220, 200];
    const step = 2 ** Math.ceil(Math.log2(Math.max(memories[0].peak / 4, 1)));
    const ceiling = step * (Math.floor(memories[0].peak / step) + 1);
    const yOf = (bytes) => bottom - bytes / ceiling * (bottom - 8);
    keepDrawn(() => {
      const width = Math.max(widthIn(section) - left, 50);
      const pen = prepare(canvas, left + width, height);
      const xOf = (time) => left + time / runLength * width;
      for (let bytes = 0; bytes <= ceiling; bytes += step) {
        pen.fillStyle = themed('line');
        pen.fillRect(left, Math.round(yOf(bytes)), width, 1);
        pen.fillStyle = themed('quiet');
        pen.fillText(sizeText(bytes), 0, yOf(bytes));
      }
      for (const [at, text] of timeTicks(0, runLength, 100 * runLength / width)) {
        if (xOf(at) + pen.measureText(text).width < left + width) pen.fillText(text, xOf(at), bottom + 11);
      }
      for (let at = memories.length; at-- !== 0;) {
        const {levels, budget} = memories[at];
        const curve = new Path2D(`M${left} ${bottom}${levels.map(([time, bytes]) => `H${xOf(time)}V${yOf(bytes)}`).join('')}`);
        if (levels.at(-1)[0] < runLength) curve.lineTo(left + width, yOf(levels.at(-1)[1]));
        Object.assign(pen, {strokeStyle: palette[at] ?? otherColour, lineWidth: 1.6}).stroke(curve);
        if (!budget || budget > ceiling) continue;
        pen.setLineDash([4, 4]);
        Object.assign(pen, {lineWidth: 1}).stroke(new Path2D(`M${left} ${yOf(budget)}h${width}`));
        pen.setLineDash([]);
      }
    });
    offerTips(canvas, (x) => {
      const time = (x - left) / (canvas.clientWidth - left) * runLength;
      return x >= left && [timeText(time), ...named.map((memory) => {
        const level = memory.levels.findLast(([at]) => at <= time)?.[1] ?? 0;
        return `${nameOf(memory)}: ${sizeText(level)}${memory.budget ? ` of ${sizeText(memory.budget)}` : ''}`;
      })];
    });
  }

  function showRanks() {
    const most = data.ranks.reduce((seconds, rank) => Math.max(seconds, rank.work_seconds), 0);
    const clockOf = ({clock_error_seconds: error}) => error === null ? 'by its date' : error === 0 ? 'exact' : `within ${secondsText(error)}`;
    const devicesOf = (index) => data.memories.filter(({rank, name}) => rank === index && name !== 'host' && name !== 'disk');
    fillTable(byId('ranks'), data.ranks.map((rank, index) => ({...rank, index})), [
      ['Rank', '', (rank) => rank.name],
      ['Host', '', (rank) => rank.host],
      ['Workers', 'prose', (rank) => [counted(rank.cpu_workers, 'CPU worker'), ...devicesOf(rank.index).map((memory) => memory.device)].join(', ')],
      ['Tasks', 'number', (rank) => whole(rank.tasks)],
      ['Work', 'number', (rank) => secondsText(rank.work_seconds)],
      ['', 'grow', (rank) => bar(rank.work_seconds / most, 'var(--accent)')],
      ['Clock', '', clockOf],
    ]);
  }

  for (const part of [showHeader, showLosses, showKernels, showCriticalPath, showTraffic, showMemory, showCulprits, showRanks]) part();
  // The page has grown, and may now have a scroll bar.
  window.dispatchEvent(new Event('resize'));
})();
