// What the generated pages have in common.

export const code = (text) => `\`${text}\``;
export const anchorOf = (title) =>
  `#${title
    .toLowerCase()
    .replace(/[^\w -]/g, '')
    .replaceAll(' ', '-')}`;
export const link = (title) => `[${title}](${anchorOf(title)})`;

/** A description is plain text, apart from what it puts between backticks. */
export function prose(text) {
  return text.replace(/`[^`]*`|[<*$]/g, (found) => (found.length > 1 ? found : `\\${found}`));
}

/** The cells are not padded, since one long description would widen every row. */
export function table(headings, rows) {
  const line = (cells) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
  return [headings, headings.map(() => '-'), ...rows].map(line).join('\n');
}

export function page(source, blocks) {
  const notice = `<!-- Generated from ${source} by \`npm run docs\`. Do not edit. -->`;
  return `${[notice, ...blocks.flat(Infinity).filter(Boolean)].join('\n\n')}\n`;
}
