import { sentence, visible } from '../lib/text.ts';

/** A message of the server's as a sentence, with what it has between backticks set as code. */
export function Prose({ text }: { text: string }) {
  const parts = sentence(visible(text)).split(/`([^`]+)`/);
  return <>{parts.map((part, index) => (index % 2 === 1 ? <code class="quoted">{part}</code> : part))}</>;
}
