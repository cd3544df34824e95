import { CURRENT } from './contestants.mjs';

const [PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT, HEADING] = [440, 185, 190, 19, 42];

/** Bars of locks per second, in a panel for each workload, two abreast. */
export function drawChart(panels, show) {
  const panelHeight = HEADING + ROW_HEIGHT * Math.max(...panels.map(({ rows }) => rows.length));
  const drawn = panels.map(({ title, rows }, i) => {
    const most = Math.max(...rows.map(({ rate = 0 }) => rate));
    const bars = rows.map(({ name, title: label, rate }, row) => {
      const [y, width] = [HEADING + row * ROW_HEIGHT, Math.round(((rate ?? 0) / most) * BAR_WIDTH)];
      const colour = CURRENT.includes(name) ? '#d6204b' : label.startsWith('limit') ? '#d9dee3' : '#7d8b99';
      return `<text x="${LABEL_WIDTH - 6}" y="${y + 11}" text-anchor="end">${label}</text>
<rect x="${LABEL_WIDTH}" y="${y}" width="${width}" height="14" fill="${colour}"/>
<text x="${LABEL_WIDTH + width + 5}" y="${y + 11}">${rate === undefined ? 'did not finish' : show(rate)}</text>`;
    });
    return `<g transform="translate(${(i % 2) * PANEL_WIDTH} ${Math.floor(i / 2) * panelHeight})">
<text x="${LABEL_WIDTH}" y="30" font-weight="bold">${title}: locks per second</text>
${bars.join('\n')}
</g>`;
  });
  const size = `width="${2 * PANEL_WIDTH}" height="${Math.ceil(panels.length / 2) * panelHeight + 12}"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="12">
<rect ${size} fill="white"/>
${drawn.join('\n')}
</svg>
`;
}
