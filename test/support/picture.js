const COLOURS = { 31: '#ff7b72', 32: '#7ee787', 33: '#e3b341', 35: '#d2a8ff', 36: '#79c0ff', 2: '#8b949e' };
const [CHARACTER, LINE, MARGIN] = [7.9, 20, 16];

const escaped = (text) => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);

/** A terminal's output as an SVG. trueup never nests one style in another. */
export function pictureOf(output) {
  const lines = output.trimEnd().split('\n');
  const styled = (_, code, text) =>
    `<tspan ${code === '1' ? 'font-weight="bold"' : `fill="${COLOURS[code]}"`}>${text}</tspan>`;
  const texts = lines.map(
    (line, index) =>
      `<text x="${MARGIN}" y="${MARGIN + LINE * (index + 0.7)}" xml:space="preserve">${escaped(line).replace(/\x1b\[(\d+)m(.*?)\x1b\[\d+m/g, styled)}</text>`,
  );
  const width =
    Math.ceil(Math.max(...lines.map((line) => line.replace(/\x1b\[\d+m/g, '').length)) * CHARACTER) + 2 * MARGIN;
  const height = lines.length * LINE + 2 * MARGIN;
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" font-family="ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="13" fill="#e6edf3">
<rect width="100%" height="100%" rx="8" fill="#0d1117"/>
${texts.join('\n')}
</svg>
`;
}
