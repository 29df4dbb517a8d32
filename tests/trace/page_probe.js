// Uses a report as its reader would, and throws if it does not respond. The script `page` appends it to one.
(() => {
  let checks = 0;
  function check(holds, what) {
    if (!holds) throw new Error(`not so: ${what}`);
    ++checks;
  }
  const find = (selector) => document.querySelector(selector);
  const shows = (selector, text) => check(find(selector).textContent.includes(text), `${selector} shows ${text}`);
  const timeline = find('#timeline');
  const inView = () => find('#in-view').textContent;
  const tasksInView = () => parseInt(inView().replaceAll(',', ''));

  /** A point that is this share of the way along the tracks, which start 150 pixels in. */
  function along(share, y = 100) {
    const box = timeline.getBoundingClientRect();
    return {clientX: box.left + 150 + share * (box.width - 150), clientY: box.top + y, bubbles: true, cancelable: true};
  }
  const point = (type, where, more) => timeline.dispatchEvent(new PointerEvent(type, {...where, ...more}));
  function drag(from, to, shiftKey) {
    point('pointerdown', along(from), {shiftKey, buttons: 1});
    point('pointermove', along(to), {shiftKey, buttons: 1});
    point('pointerup', along(to));
  }
  function tipsAt(share) {
    let text = '';
    for (let y = 0; y < timeline.clientHeight; y += 5) {
      point('pointermove', along(share, y));
      if (!find('#tip').hidden) text += `${find('#tip').textContent}\n`;
    }
    return text;
  }
  function pixelsOf(canvas, colour) {
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext('2d');
    copy.drawImage(canvas, 0, 0);
    const pixels = new Uint32Array(copy.getImageData(0, 0, canvas.width, canvas.height).data.buffer);
    return pixels.filter((pixel) => pixel === colour).length;
  }
  const firstKernel = 0xFFE07F4C;

  function useSample() {
    const markup = '<' + '/script><' + 'script>window.injected=1<' + '/script><' + '!--';
    for (const label of [markup, '"quoted" \\N & \'single\'', '行列 مصفوفة', '\\x1B[2J\\x0A\\xFF']) shows('#kernels', label);
    shows('#losses', `"${markup}" is 69% of the critical path`);
    shows('#critical', '2 tasks and takes 64.1 ms');
    shows('#traffic', '3 messages');
    shows('#memory', 'rank 1, CUDA 0: 8.00 KiB, 4 evictions');
    check(pixelsOf(find('#traffic canvas'), 0xFFD46835) > 3000, 'the matrix has cells');
    check(pixelsOf(find('#memory canvas'), firstKernel) > 100, 'memory has a curve');
    check(tipsAt(0.2).includes(`${markup}43.9 ms`), 'a task has a tip');
    check(tipsAt(0.432).includes('<img src=x'), 'a message has a tip');
    check(!window.injected && !find('img') && document.scripts.length === 3, 'labels stay text');

    const whole = timeline.toDataURL();
    const width = pixelsOf(timeline, firstKernel);
    check(tasksInView() === 14 && width > 3000, 'the timeline shows the whole run');
    drag(0.1, 0.3, true);
    check(inView().startsWith('1 task in 21.') && pixelsOf(timeline, firstKernel) > 2 * width, 'a selection fills the view');
    drag(1, -0.9, false);
    check(tasksInView() === 3 && pixelsOf(timeline, firstKernel) === 0, 'dragging pans to the readers');
    timeline.dispatchEvent(new KeyboardEvent('keydown', {key: '0'}));
    check(timeline.toDataURL() === whole, 'a key brings the whole run back');
    for (const box of [find('#only-critical'), find('#show-messages')]) {
      box.click();
      check(timeline.toDataURL() !== whole, `${box.id} changes the picture`);
      box.click();
    }
  }

  function useMillion() {
    let rectangles = 0;
    const {fillRect} = CanvasRenderingContext2D.prototype;
    CanvasRenderingContext2D.prototype.fillRect = function(...box) {
      ++rectangles;
      fillRect.apply(this, box);
    };
    check(tasksInView() >= 1e6, 'every task is there');
    let [steps, before] = [0, tasksInView()];
    for (const start = performance.now(); before > 200; ++steps) {
      rectangles = 0;
      timeline.dispatchEvent(new WheelEvent('wheel', {...along(0.5), deltaY: -300}));
      check(rectangles > 0 && rectangles < 20000, `a redraw follows the pixels, but has ${rectangles} rectangles`);
      check(tasksInView() <= before && steps < 40, 'the wheel zooms in');
      before = tasksInView();
      document.title = `${((performance.now() - start) / (steps + 1)).toFixed(0)} ms for each redraw`;
    }
    find('#zoom-all').click();
    check(tasksInView() >= 1e6, 'the button brings the whole run back');
  }

  const opened = performance.now();
  scene === 'sample' ? useSample() : useMillion();
  document.body.textContent = `the probe passed ${checks} checks; open after ${opened.toFixed(0)} ms; ${document.title}\n`;
})();
