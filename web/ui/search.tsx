import { useRef } from 'preact/hooks';
import { useKey } from '../lib/keys.ts';
import { setParams, useParam } from '../lib/router.ts';
import { Icon } from './icon.tsx';

/** Edits the address's `q`. The down arrow leaves it for the results. */
export function Search({ label, onLeave }: { label: string; onLeave?: () => void }) {
  const ref = useRef<HTMLInputElement>(null);
  useKey('/', () => ref.current?.focus());
  return (
    <div class="search">
      <Icon name="search" />
      <input
        ref={ref}
        type="search"
        aria-label={label}
        placeholder={label}
        spellcheck={false}
        value={useParam('q') ?? ''}
        onInput={(event) => setParams({ q: event.currentTarget.value })}
        onKeyDown={(event) => {
          if (event.key !== 'ArrowDown' && event.key !== 'Enter') return;
          event.preventDefault();
          onLeave?.();
        }}
      />
      <kbd aria-hidden="true">/</kbd>
    </div>
  );
}
