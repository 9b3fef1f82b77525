// Lists what is wrong with the layout of the open page, in words.
() => {
  const faults = [];
  const { clientWidth, scrollWidth } = document.documentElement;
  const box = (element) => element.getBoundingClientRect();
  const shown = (selector, within = document) =>
    [...within.querySelectorAll(selector)].filter((element) => element.checkVisibility() && box(element).width);
  const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const isInside = (a, b) => a.left >= b.left - 1 && a.right <= b.right + 1;
  const middle = ({ left, right, top, bottom }) => [(left + right) / 2, (top + bottom) / 2];

  if (scrollWidth > clientWidth) faults.push(`The page is ${scrollWidth} px wide.`);

  for (const menu of shown("details.dropdown")) {
    menu.open = true;
    const its = box(menu.querySelector(":scope > div"));
    const isOffAbove = its.top + scrollY < 0;
    if (isOffAbove || !isInside(its, { left: 0, right: clientWidth }))
      faults.push(`The menu "${menu.querySelector("summary").innerText}" opens off the screen.`);
    menu.open = false;
  }

  for (const control of shown("td :is(button, .button, .badge), .causes, .calendar td:last-child a")) {
    if (!isInside(box(control), { left: 0, right: clientWidth - 12 }))
      faults.push(`"${control.ariaLabel ?? control.innerText}" is out of sight in its table.`);
  }
  for (const label of shown(".axis span")) {
    const other = shown(".axis span").find((one) => one !== label && overlap(box(label), box(one)));
    if (other) faults.push(`On the time axis, "${label.innerText}" runs into "${other.innerText}".`);
  }

  for (const chart of shown(".columns, .bars")) {
    const name = chart.ariaLabel ?? chart.closest(".card").querySelector("h2").innerText;
    if (shown(".level small, .scale span", chart).length < 2) faults.push(`"${name}" has no value axis.`);
    if (chart.matches(".columns") && !shown(".below", chart).length) faults.push(`"${name}" names no column.`);
    const labels = shown(".level small, .fits, .scale span, figcaption", chart);
    for (const [n, label] of labels.entries()) {
      const other = labels.slice(n + 1).find((later) => overlap(box(label), box(later)));
      if (other) faults.push(`In "${name}", "${label.innerText}" runs into "${other.innerText}".`);
      if (!isInside(box(label), box(chart.closest(".card")))) faults.push(`"${label.innerText}" leaves its card.`);
    }
  }

  for (const frame of shown("pan-zoom")) {
    const [own, drawing] = [box(frame), box(frame.querySelector("svg"))];
    if (!isInside(drawing, own) || drawing.top < own.top || drawing.bottom > own.bottom)
      faults.push("A drawing does not fit its frame.");
  }
  for (const step of shown(".map .node")) {
    const [x, y] = middle(box(step.querySelector("path, ellipse")));
    const lines = [...step.querySelectorAll("text")].map((line) => middle(box(line)));
    const isOff = lines.some(([own]) => Math.abs(own - x) > 1) || Math.abs((lines[0][1] + lines.at(-1)[1]) / 2 - y) > 2;
    if (isOff) faults.push(`The label of "${step.querySelector("title").textContent}" is off its centre.`);
  }

  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const range = new Range();
  while (texts.nextNode()) {
    const text = texts.currentNode;
    range.selectNode(text);
    if (range.getClientRects().length < 2 || !text.parentElement.checkVisibility()) continue;
    // A longer run of letters, such as a token, may have to break.
    for (const word of text.data.matchAll(/(?<!\w)\w{2,24}(?!\w)/g)) {
      range.setStart(text, word.index);
      range.setEnd(text, word.index + word[0].length);
      const lines = new Set([...range.getClientRects()].filter(({ width }) => width).map(({ top }) => top));
      if (lines.size > 1) faults.push(`The word "${word[0]}" is broken.`);
    }
  }
  return [...new Set(faults)];
}
