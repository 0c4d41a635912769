import { Icon } from '../ui/icon.tsx';

function shortCommit(id: string): string {
  return /^(?:sha256:)?([0-9a-f]{7})[0-9a-f]{5,}$/.exec(id)?.[1] ?? id;
}

export function Commit({ id }: { id: string | undefined }) {
  if (!id) return null;
  return (
    <span class="commit" title={id}>
      <Icon name="commit" />
      <code class="clip">{shortCommit(id)}</code>
    </span>
  );
}
